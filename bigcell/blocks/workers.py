"""Runs a task for each block of a grid, on local threads or on a Dask cluster."""

import math
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dask.array as da
import dask.threaded
import numpy as np
from dask.core import flatten
from dask.system import CPU_COUNT
from dask.utils import funcname
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Index
from bigcell.blocks.scratch import Arrays, Notes
from bigcell.errors import InputError

BlockTask = Callable[[Index], Arrays]


@dataclass(frozen=True)
class _Once:
    """A block is done when its note exists, which is written after all else that the task writes."""

    task: BlockTask
    notes: Notes | None

    def __call__(self, block_id: Index) -> NDArray[np.bool_]:
        if self.notes is None:
            self.task(block_id)
        elif not self.notes.has(block_id):
            self.notes.write(block_id, self.task(block_id))
        return np.ones((1, 1, 1), np.bool_)


class Workers:
    """Tasks read their own windows, halos included, so no voxel passes through the scheduler.

    Local workers are threads: the network, the kernels and the codecs all release the GIL.
    """

    def __init__(self, pool: ThreadPoolExecutor, count: int, client: Any) -> None:
        self._pool, self._client, self._stopped = pool, client, threading.Event()
        self.count = count

    @property
    def remote(self) -> bool:
        return self._client is not None

    def stop(self) -> None:
        """Makes `run` raise in every thread, once a block in flight has ended."""
        self._stopped.set()

    def run(
        self,
        task: BlockTask,
        grid: BlockGrid,
        notes: Notes | None,
        advance: Callable[[float], object] = lambda share: None,
        local: bool = False,
    ) -> None:
        """Run the blocks that have no note yet, and report each one's share of the grid to `advance`."""
        ones = tuple((1,) * n for n in grid.counts)
        name = f"{funcname(task)}-{uuid.uuid4().hex}"
        blocks = da.map_blocks(_Once(task, notes), name=name, chunks=ones, meta=np.empty((0, 0, 0), np.bool_))
        graph, keys = dict(blocks.__dask_graph__()), list(flatten(blocks.__dask_keys__()))

        def finished(*_: object) -> None:
            advance(1 / math.prod(grid.counts))
            if self._stopped.is_set():
                raise CancelledError

        if self._client is None or local:
            dask.threaded.get(graph, keys, pool=self._pool, callbacks=[(None, None, None, finished, None)])
            return
        from distributed import as_completed

        futures = self._client.get(graph, keys, sync=False)
        try:
            for future in as_completed(futures, loop=self._client.loop):
                finished(future.result())
        finally:
            self._client.cancel(futures)


@contextmanager
def start_workers(count: int | None, scheduler: str | None = None, use_client: bool = True) -> Iterator[Workers]:
    """On `scheduler`, else on the current Dask client, else on local threads."""
    with ExitStack() as stack:
        client = stack.enter_context(_connect(scheduler)) if scheduler else _current_client() if use_client else None
        pool = ThreadPoolExecutor(count or CPU_COUNT, "bigcell-block")
        stack.callback(pool.shutdown, cancel_futures=True)
        threads = max(sum(client.nthreads().values()), 1) if client else count or CPU_COUNT
        yield Workers(pool, threads, client)


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check --scheduler.") from None


def _current_client() -> Any:
    # Whoever has a client has imported distributed; everyone else is spared the second that it takes.
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None
