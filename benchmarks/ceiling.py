"""How many blocks a second the driver and a Dask scheduler can hand out, to many workers whose blocks only sleep.

    .venv/bin/python benchmarks/ceiling.py

The workers are threads of a few processes. Driver and scheduler share a process, as under --cluster, and talk
TLS. Since the workers here compete for the same cores, the ceiling is taken from that process's CPU time.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measure import show

from bigcell.blocks.cluster import Cluster
from bigcell.blocks.grid import BlockGrid
from bigcell.blocks.private import LOOPBACK, private_scheduler
from bigcell.blocks.scratch import Notes
from bigcell.blocks.workers import start_workers

PROCESSES, THREADS, FRAMES, BLOCKS, SECONDS = 4, 128, 4, 1024, 1.0


def sleep(payload: object, index: object) -> dict:
    time.sleep(SECONDS)
    return {}


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        scheduler = stack.enter_context(private_scheduler(folder / "keys", LOOPBACK))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.address, *scheduler.worker_arguments]
        command += ["--no-nanny", "--nthreads", str(THREADS), "--resources", f"CPU={THREADS}", "--memory-limit", "0"]
        for _ in range(PROCESSES):
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
        scheduler.client.wait_for_workers(PROCESSES)
        workers = stack.enter_context(start_workers(1, Cluster(scheduler.client)))
        task = partial(sleep, bytes(3000))  # as large as a real one

        def frame(t: int, blocks: int = BLOCKS) -> None:
            workers.on_frame(t).run(task, BlockGrid((blocks, 1, 1), (1, 1, 1)), Notes(folder / str(t)))

        frame(FRAMES, PROCESSES * THREADS)
        cpu, wall = time.process_time(), time.perf_counter()
        with ThreadPoolExecutor(FRAMES) as pool:
            list(pool.map(frame, range(FRAMES)))
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    tasks = FRAMES * BLOCKS
    show(workers=PROCESSES * THREADS, tasks_per_s=tasks / wall, tasks_per_cpu_s=tasks / cpu)


if __name__ == "__main__":
    main()
