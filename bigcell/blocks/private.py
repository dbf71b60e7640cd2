"""A Dask scheduler of our own. Whoever reaches one can run any code, so it talks only to holders of a fresh key."""

import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import Client, LocalCluster, Security

from bigcell.blocks.cluster import BLOCKS_PER_GPU, Cluster
from bigcell.errors import BigcellError

LOOPBACK = "127.0.0.1"
# Dask serves HTTP even without a dashboard.
_HTTP = f"{LOOPBACK}:0"


@dataclass(frozen=True)
class PrivateScheduler:
    client: Client
    address: str
    worker_arguments: list[str]


@contextmanager
def private_scheduler(keys: Path, host: str | None, interface: str | None = None) -> Iterator[PrivateScheduler]:
    """`keys` becomes a folder that only its owner can read, until the block ends."""
    security = Security.temporary()
    shutil.rmtree(keys, ignore_errors=True)
    keys.mkdir(mode=0o700)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, keys, ignore_errors=True)
        arguments = ["--protocol", "tls", "--no-dashboard", "--dashboard-address", _HTTP, "--death-timeout", "60"]
        secrets = {"ca-file": security.tls_ca_file, "cert": security.tls_worker_cert, "key": security.tls_worker_key}
        for name, text in secrets.items():
            (keys / name).touch(mode=0o600)
            (keys / name).write_text(text)
            arguments += [f"--tls-{name}", str(keys / name)]
        local = LocalCluster(
            n_workers=0,
            host=host,
            interface=interface,
            protocol="tls://",
            security=security,
            dashboard_address=_HTTP,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
        yield PrivateScheduler(client, local.scheduler_address, arguments + ["--host", LOOPBACK] * (host == LOOPBACK))


@contextmanager
def gpu_processes(keys: Path, logs: Path, count: int) -> Iterator[Cluster]:
    """A worker process for each GPU of this machine."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    logs.mkdir(exist_ok=True)
    with private_scheduler(keys, LOOPBACK) as scheduler, ExitStack() as stack:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.address, *scheduler.worker_arguments]
        command += ["--no-nanny", "--nthreads", str(BLOCKS_PER_GPU), "--resources", "GPU=1", "--memory-limit", "0"]
        processes = []
        for number, device in enumerate(visible.split(",")[:count] if visible else map(str, range(count))):
            output = stack.enter_context((logs / f"gpu-{number}.log").open("ab"))
            environment = os.environ | {"CUDA_VISIBLE_DEVICES": device, "OMP_NUM_THREADS": "1"}
            process = stack.enter_context(subprocess.Popen(command, env=environment, stdout=output, stderr=output))
            stack.callback(process.kill)
            processes.append(process)

        def alarm() -> None:
            if all(process.poll() is not None for process in processes):
                raise BigcellError(f"The GPU workers have ended. Their logs are in {logs}")

        yield Cluster(scheduler.client, {"GPU"}, gpus_only=True, alarm=alarm)
