"""Where the blocks of a run go: to threads here, this machine's GPUs, a running cluster, or a queue's jobs."""

import math
import socket
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bigcell.blocks.workers import Workers, start_workers
from bigcell.errors import InputError
from bigcell.pipeline.ledger import Ledger
from bigcell.pipeline.plan import Plan
from bigcell.progress import say
from bigcell.store.folder import Folder
from bigcell.version import __version__

if TYPE_CHECKING:
    from bigcell.blocks.cluster import Cluster

# A smaller movie is done on one GPU before processes for the others would have started.
_WORTH_PROCESSES = 2**33


class Deployment:
    """Making one raises whatever is wrong with the request, and writes nothing."""

    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        self.plan, settings = plan, plan.settings
        self._client = self._file = None
        if settings.scheduler and settings.cluster:
            raise InputError("--scheduler uses running workers, and --cluster starts new ones. Give one of them.")
        if settings.cluster:
            from bigcell.blocks.cluster_file import read_cluster_file
            from bigcell.blocks.jobs import check_system

            self._file = read_cluster_file(settings.cluster)
            check_system(self._file)
            # A pool of GPU jobs asks for GPUs as plainly as --device does.
            if plan.model and settings.device == "auto" and any(pool.name == "gpu" for pool in self._file.pools):
                self.plan = replace(plan, model=replace(plan.model, device="cuda"))
        elif settings.scheduler:
            from bigcell.blocks.cluster import connect

            self._client = stack.enter_context(connect(settings.scheduler))
        elif "distributed" in sys.modules:  # everyone else is spared the second that its import takes
            with suppress(ValueError):
                self._client = sys.modules["distributed"].default_client()
        if not (self._client or self._file) and settings.device.startswith("cuda"):
            from bigcell.models.devices import choose_device

            choose_device(settings.device)

    @contextmanager
    def workers(self, ledger: Ledger, progress: bool) -> Iterator[Workers]:
        folder = ledger.folder
        with ExitStack() as stack:
            if cluster := self._start(folder, stack):
                self._check(cluster, folder, stack, progress)
            yield replace(
                stack.enter_context(start_workers(self.plan.settings.workers, cluster)), alarm=ledger.check_held
            )

    def _start(self, folder: Folder, stack: ExitStack) -> "Cluster | None":
        plan = self.plan
        if self._client:
            from bigcell.blocks.cluster import Cluster

            return Cluster(self._client)
        if self._file:
            from bigcell.blocks.jobs import job_pools

            return stack.enter_context(job_pools(self._file, folder.keys_path, folder.worker_logs_path))
        large = len(plan.frames) * math.prod(plan.source.shape) >= _WORTH_PROCESSES
        if large and plan.model and plan.settings.device in ("auto", "cuda"):
            from bigcell.models.devices import gpu_count

            if gpu_count() > 1:
                from bigcell.blocks.private import gpu_processes

                return stack.enter_context(gpu_processes(folder.keys_path, folder.worker_logs_path, gpu_count()))
        return None

    def _check(self, cluster: "Cluster", folder: Folder, stack: ExitStack, progress: bool) -> None:
        """Asks every worker that is there now. Those that come later are asked before each block."""
        plan, token = self.plan, uuid.uuid4().hex
        markers = {"OUT": folder.path / ".visit"}
        if plan.settings.scratch:
            markers["--scratch"] = folder.scratch(plan.settings.scratch).with_suffix(".visit")
        for marker in markers.values():
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.write_text(token)
            stack.callback(marker.unlink, missing_ok=True)
        files = [
            movie.stored.paths[0] for movie in (plan.source.movie, plan.source.mask) if movie and movie.stored.paths
        ]
        files += filter(None, [plan.settings.model])
        inspect = partial(_inspector(), __version__, token, {k: str(v) for k, v in markers.items()}, [*map(str, files)])

        if not cluster.workers(fresh=True):
            say("workers     waiting for the first", progress)
        for gpu in {cluster.gpus_only, "GPU" in cluster.tags}:
            cluster.wait_for_worker(gpu)
        workers = cluster.workers(fresh=True)
        predicting = [a for a, w in workers.items() if "GPU" in w["resources"] or "GPU" not in cluster.tags]
        faults = cluster.client.run(inspect, on_error="ignore")
        if plan.model and plan.model.device.startswith("cuda") and not any(faults.values()):
            faults = cluster.client.run(_gpu_fault, workers=predicting, on_error="ignore")
        if found := [f"{address} {fault}" for address, fault in faults.items() if fault]:
            others = f" So it is with {len(found) - 1} more." * (len(found) > 1)
            raise InputError(f"The worker at {found[0]}.{others}")
        cluster.guard = partial(_guard, inspect)
        say(
            f"workers     {len(workers)} so far, {len(predicting) * ('GPU' in cluster.tags)} of them for GPUs", progress
        )


def _inspector() -> Callable[..., str | None]:
    """An inner function travels by value, and so runs even on a worker that has no bigcell."""

    def inspect(version: str, token: str, markers: dict[str, str], files: list[str]) -> str | None:
        try:
            from bigcell.version import __version__ as there
        except ImportError:
            return f"has no bigcell. Install bigcell {version} where it runs"
        if there != version:
            return f"runs bigcell {there}, not {version}. Install the same version everywhere"
        for option, marker in markers.items():
            try:
                seen = Path(marker).read_text() == token
            except OSError:
                seen = False
            if not seen:
                return f"cannot see {Path(marker).parent}. Put {option} on a file system that all workers share"
        unseen = [file for file in files if not Path(file).exists()]
        return f"cannot see {unseen[0]}. Put it on a file system that all workers share" if unseen else None

    return inspect


def _guard(inspect: Callable[[], str | None]) -> None:
    """Also stops what a killed run left queued, once another run has put down its own token."""
    if fault := inspect():
        raise InputError(f"The worker on {socket.gethostname()} {fault}.")


def _gpu_fault() -> str | None:
    from bigcell.models.devices import choose_device

    try:
        choose_device("cuda")
    except InputError as error:
        return f"has no usable GPU, and is one of those that would run the network: {str(error).rstrip('.')}"
    return None
