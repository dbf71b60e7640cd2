"""Keeps a cluster file's pools full: a job that ends is replaced."""

import asyncio
import itertools
import re
import shlex
import shutil
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin

from bigcell.blocks.cluster import Cluster
from bigcell.blocks.cluster_file import SYSTEMS, ClusterFile, Pool
from bigcell.blocks.private import PrivateScheduler, private_scheduler
from bigcell.errors import BigcellError, InputError
from bigcell.progress import log

POLL_SECONDS = 10.0
_MOST_FAILURES = 3  # rounds of a pool's jobs that fail with none of its workers arriving in between


def check_system(file: ClusterFile) -> None:
    job, listing = SYSTEMS[file.system]
    for command in (job.submit_command, job.cancel_command, listing):
        if not shutil.which(program := shlex.split(command)[0]):
            raise InputError(f"{program} is not on the PATH. Run bigcell where {file.system} jobs can be submitted.")


@contextmanager
def job_pools(file: ClusterFile, keys: Path, logs: Path) -> Iterator[Cluster]:
    logs.mkdir(exist_ok=True)
    host = file.host or (None if file.interface else "0.0.0.0")
    with private_scheduler(keys, host, file.interface) as scheduler, ThreadPoolExecutor(1, "bigcell-jobs") as thread:
        keeper = _Keeper(file, scheduler, logs)
        scheduler.client.cluster.scheduler.add_plugin(keeper)
        keeping = thread.submit(keeper.keep)

        def alarm() -> None:
            if keeping.done():
                keeping.result()

        try:
            yield Cluster(scheduler.client, {pool.name.upper() for pool in file.pools}, alarm=alarm)
        finally:
            keeper.ending.set()


class _Keeper(SchedulerPlugin):
    def __init__(self, file: ClusterFile, scheduler: PrivateScheduler, logs: Path) -> None:
        self.ending = threading.Event()
        self._file, self._scheduler, self._logs = file, scheduler, logs
        self._jobs: dict[str, tuple[Pool, Any]] = {}
        self._arrived: set[str] = set()
        self._failures = Counter[str]()
        self._numbers = itertools.count(sum(1 for _ in logs.iterdir()))

    def add_worker(self, scheduler: Any, worker: str) -> None:
        pool, number, *_ = str(scheduler.workers[worker].name).split("-")
        self._arrived.add(f"{pool}-{number}")
        self._failures[pool] = 0

    def keep(self) -> None:
        try:
            while not self.ending.is_set():
                for pool in self._file.pools:
                    self._fill(pool)
                if not self.ending.wait(POLL_SECONDS):
                    self._forget_ended()
        finally:
            for _, job in self._jobs.values():
                asyncio.run(job.close())

    def _fill(self, pool: Pool) -> None:
        while sum(p is pool for p, _ in self._jobs.values()) < pool.jobs and not self.ending.is_set():
            name = f"{pool.name}-{next(self._numbers)}"
            scheduler = self._scheduler
            job = self._file.job(pool, scheduler.address, name, scheduler.worker_arguments, self._logs / f"{name}.log")
            try:
                asyncio.run(job.start())
            except (RuntimeError, ValueError) as error:
                # A full or busy queue is worth waiting for, once it has shown that it takes these jobs.
                reason = str(error).strip().splitlines()[-1]
                if not any(arrived.startswith(pool.name) for arrived in (*self._arrived, *self._jobs)):
                    raise InputError(f"The queue refused a {pool.name} job ({reason}). Check --cluster.") from None
                log.warning("The queue refused a %s job, for now: %s", pool.name, reason)
                return
            log.info("Job %s is %s", job.job_id, name)
            self._jobs[name] = pool, job

    def _forget_ended(self) -> None:
        listing = subprocess.run(shlex.split(SYSTEMS[self._file.system][1]), capture_output=True, text=True)
        if listing.returncode and "No unfinished job" not in listing.stderr:
            log.warning("The queue did not answer: %s", listing.stderr.strip())
            return
        listed = set(re.findall(r"^\s*(\d+)", listing.stdout, re.MULTILINE))
        for name, (pool, job) in list(self._jobs.items()):
            if job.job_id not in listed:
                del self._jobs[name]
                log.info("Job %s has ended", job.job_id)
                self._failures[pool.name] += name not in self._arrived
                if self._failures[pool.name] >= _MOST_FAILURES * pool.jobs:
                    raise BigcellError(
                        f"The {pool.name} jobs end before their workers connect. See {self._logs / name}.log; "
                        "if there is none, their nodes cannot see OUT"
                    )
