"""Runs a task for each block of a grid, on local threads or on a Dask cluster."""

import math
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import dask.array as da
import dask.threaded
import numpy as np
from dask.utils import funcname
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Index
from bigcell.blocks.resources import share_out
from bigcell.blocks.scratch import Arrays, Notes

if TYPE_CHECKING:
    from bigcell.blocks.cluster import Cluster

BlockTask = Callable[[Index], Arrays]
Place = Literal["cpu", "gpu", "driver"]


@dataclass(frozen=True)
class _Once:
    """A block is done when its note exists, which is written after all else that the task writes."""

    task: BlockTask
    grid: BlockGrid
    notes: Notes | None
    frame: int | None
    guard: Callable[[], None] | None

    def __call__(self, block_id: Index) -> NDArray[np.bool_]:
        try:
            if self.guard:
                self.guard()
            if self.notes is None:
                self.task(block_id)
            elif not self.notes.has(block_id):
                self.notes.write(block_id, self.task(block_id))
        except Exception as error:
            error.add_note(self.describe(block_id))
            raise
        return np.ones((1, 1, 1), np.bool_)

    def describe(self, index: Index) -> str:
        box = ", ".join(f"{a} {part.start}:{part.stop}" for a, part in zip("zyx", self.grid.box(index), strict=True))
        frame = "" if self.frame is None else f"frame {self.frame}, "
        return f"In {frame}block {index} ({box}) of {funcname(self.task)}."


@dataclass(frozen=True)
class Workers:
    """Tasks read their own windows, halos included, so no voxel passes through the scheduler.

    Local workers are threads: the network, the kernels and the codecs all release the GIL.
    """

    pool: ThreadPoolExecutor
    threads: int
    thread_memory: int
    cluster: "Cluster | None" = None
    stopped: threading.Event = field(default_factory=threading.Event)  # once set, `run` raises in every thread
    frame: int | None = None
    alarm: Callable[[], None] = lambda: None  # raises if the run has to end

    @property
    def remote(self) -> bool:
        """Whether even the blocks that need no GPU run elsewhere."""
        return self.cluster is not None and not self.cluster.gpus_only

    @property
    def count(self) -> int:
        """Blocks that can be at work at once. A cluster's count changes as workers come and go."""
        return self.threads * (not self.remote) + (self.cluster.threads if self.cluster else 0)

    @property
    def memory(self) -> int:
        """Bytes for each of them."""
        return self.cluster.thread_memory if self.cluster and self.remote else self.thread_memory

    def on_frame(self, t: int) -> Self:
        """The same workers. Errors then name the frame, and a cluster puts earlier frames first."""
        return replace(self, frame=t)

    def run(
        self,
        task: BlockTask,
        grid: BlockGrid,
        notes: Notes | None,
        advance: Callable[[float], object] = lambda share: None,
        place: Place = "cpu",
    ) -> None:
        """Run the blocks that have no note yet, and report each one's share of the grid to `advance`."""
        cluster = self.cluster if place == "gpu" or (place == "cpu" and self.remote) else None
        total, done = math.prod(grid.counts), notes.begin() if notes else set()
        advance(len(done) / total)
        once, name = (
            _Once(task, grid, notes, self.frame, cluster.guard if cluster else None),
            f"{funcname(task)}-{uuid.uuid4().hex}",
        )
        ones = tuple((1,) * n for n in grid.counts)
        graph = dict(da.map_blocks(once, name=name, chunks=ones, meta=np.empty((0, 0, 0), np.bool_)).__dask_graph__())
        keys: list[Any] = [(name, *index) for index in grid.indices() if index not in done]

        def finished(*_: object) -> None:
            advance(1 / total)
            self.check()

        self.check()
        if cluster:
            for _ in cluster.run(graph, keys, place == "gpu", -(self.frame or 0), self.check, once.describe):
                finished()
        else:
            dask.threaded.get(graph, keys, pool=self.pool, callbacks=[(None, None, None, finished, None)])

    def check(self) -> None:
        self.alarm()
        if self.stopped.is_set():
            raise CancelledError


@contextmanager
def start_workers(count: int | None, cluster: "Cluster | None" = None) -> Iterator[Workers]:
    threads, memory = share_out(count)
    pool = ThreadPoolExecutor(threads, "bigcell-block")
    try:
        yield Workers(pool, threads, memory, cluster)
    finally:
        pool.shutdown(cancel_futures=True)
