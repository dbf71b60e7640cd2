"""Hands blocks to a Dask cluster, a bounded window at a time, whoever started it."""

import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError

from bigcell.blocks.grid import Index
from bigcell.blocks.resources import LIBRARIES
from bigcell.errors import BigcellError, InputError
from bigcell.progress import log

# While one block is on the device, the others are read, resampled and stored.
BLOCKS_PER_GPU = 4
_MOST_LOSSES = 5  # each is several dead workers, by Dask's own count
_REFRESH_SECONDS = 2.0


@dataclass
class Cluster:
    """Workers with the resource GPU run the network. The rest goes to those with CPU, or with no GPU."""

    client: Client
    tags: set[str] = field(default_factory=set)  # resources that some worker has, has had, or will have
    gpus_only: bool = False  # whether all else stays on the driver's own threads
    alarm: Callable[[], None] = lambda: None  # raises if no more workers can be expected
    guard: Callable[[], None] | None = None  # runs on the worker before each block
    _workers: dict[str, Any] = field(default_factory=dict)
    _looked: float = -_REFRESH_SECONDS

    def workers(self, fresh: bool = False) -> dict[str, Any]:
        if fresh or time.monotonic() > self._looked + _REFRESH_SECONDS:
            self._looked = time.monotonic()
            self._workers = dict(self.client.scheduler_info(n_workers=-1)["workers"])
            self.tags |= {tag for worker in self._workers.values() for tag in worker["resources"]}
        return self._workers

    @property
    def threads(self) -> int:
        return max(sum(worker["nthreads"] for worker in self.workers().values()), 1)

    @property
    def thread_memory(self) -> int:
        """Dask pauses a worker at 80% of its limit."""
        limits = [(w["memory_limit"] or 2**50, w["nthreads"]) for w in self.workers().values()]
        return min((max(limit * 4 // 5 - LIBRARIES, 0) // threads for limit, threads in limits), default=2**50)

    def wait_for_worker(self, gpu: bool) -> None:
        """With a task, since a cluster that adapts starts no worker without one."""
        future = self.client.submit(int, pure=False, **self._placement(gpu))
        while not future.done():
            self.alarm()
            time.sleep(0.05)

    def run(
        self,
        graph: dict[Any, Any],
        keys: list[Any],
        gpu: bool,
        priority: int,
        check: Callable[[], None],
        describe: Callable[[Index], str],
    ) -> Iterator[None]:
        """Yields as each block ends. `check` raises if the run is to stop."""
        waiting, losses = deque(keys), Counter[Any]()
        flying: dict[Any, Any] = {}
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            while waiting or flying:
                check()
                self.alarm()
                window = 2 * self.threads + 2
                # Several at once, since each submission costs the scheduler more than a task does.
                if waiting and len(flying) <= window - max(window // 8, 1):
                    # A lost block gets a new name, for the scheduler remembers that the old one failed.
                    chosen = [waiting.popleft() for _ in range(min(window - len(flying), len(waiting)))]
                    tasks = {(*key, losses[key]): graph[key].substitute({}, key=(*key, losses[key])) for key in chosen}
                    futures = self.client.get(tasks, list(tasks), sync=False, priority=priority, **self._placement(gpu))
                    for future in futures:
                        flying[future.key] = future
                        future.add_done_callback(lambda future: ended.put(future.key))
                try:
                    name = ended.get(timeout=0.5)
                except queue.Empty:
                    continue
                key, future = name[:-1], flying.pop(name)
                try:
                    if future.status != "finished":
                        future.result()
                except KilledWorker:
                    losses[key] += 1
                    log.warning("Workers died. %s", describe(key[1:]))
                    if losses[key] == _MOST_LOSSES:
                        raise BigcellError(
                            f"Workers keep dying. {describe(key[1:])} Give them more memory or more wall time"
                        ) from None
                    waiting.appendleft(key)
                except FutureCancelledError as error:
                    raise BigcellError(f"The Dask scheduler was lost ({error.reason})") from None
                else:
                    yield
                finally:
                    future.release()
        finally:
            for future in flying.values():
                future.release()

    def _placement(self, gpu: bool) -> dict[str, Any]:
        workers = self.workers()
        if gpu:
            return {"resources": {"GPU": 1 / BLOCKS_PER_GPU}} if "GPU" in self.tags else {}
        if "CPU" in self.tags:
            return {"resources": {"CPU": 1}}
        plain = [address for address, worker in workers.items() if "GPU" not in worker["resources"]]
        return {"workers": plain, "allow_other_workers": True} if 0 < len(plain) < len(workers) else {}


def connect(address: str) -> Client:
    """TLS keys come from Dask's own configuration."""
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check --scheduler.") from None
