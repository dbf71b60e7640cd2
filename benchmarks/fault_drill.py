"""Disturbs real runs in every way that jobs die, and compares each result with an undisturbed one.

    .venv/bin/python benchmarks/fault_drill.py FOLDER

Prints a line of JSON for each fault, and fails unless every result is identical with under 10% of the finished
work redone. Work is the CPU time of blocks and of tracked frames. The full disk is a small tmpfs, which needs root.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from measure import show
from same_result import assert_identical

import bigcell

DRILLED = Path(__file__).with_name("drilled.py")
FAULTS = ("kill", "interrupt", "workers", "disk", "chunk", "read", "corrupt")


class Drill:
    def __init__(self, folder: Path, shape: str, block: str, seed: int = 0) -> None:
        self.folder, self.block, self.random = folder, block, random.Random(seed)
        self.movie = bigcell.simulate(folder / "simulation", workload="dense", shape=shape, seed=seed, progress=False)
        self.journal, self.out = folder / "journal", folder / "undisturbed"
        self.finish()
        self.expected, self.pieces = bigcell.open_result(self.out), len(self.work())

    def begin(self, out: Path | None = None) -> None:
        self.out = out or self.folder / "out"
        shutil.rmtree(self.out, ignore_errors=True)
        self.journal.write_text("")

    def start(self, *options: str, fault: str = "none") -> subprocess.Popen[str]:
        command = [DRILLED, self.journal, fault, "run", self.movie, self.out, "--block", self.block, "--quiet"]
        return subprocess.Popen(
            [sys.executable, *map(str, command), *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def finish(self, *options: str, fault: str = "none") -> str:
        process = self.start(*options, fault=fault)
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
        return errors

    def work(self) -> list[tuple[str, float]]:
        lines = self.journal.read_text().split("\n")[:-1]
        return [(name, float(seconds)) for seconds, name in (line.split(" ", 1) for line in lines)]

    def wait(self, process: subprocess.Popen[str], share: float) -> None:
        """Until that share of the pieces is done, and then for a random part of a block's time."""
        while process.poll() is None and len(dict(self.work())) < share * self.pieces:
            time.sleep(0.005)
        time.sleep(self.random.uniform(0, 0.03))

    def verdict(self) -> float:
        """The share of the finished work that was redone."""
        assert_identical(bigcell.open_result(self.out), self.expected)
        work = self.work()
        first = dict(reversed(work))
        return (sum(first[name] for name, _ in work) - sum(first.values())) / sum(first.values())

    def kill(self, times: int = 20) -> float:
        """Four times a run, so that resumed runs are killed too."""
        redone = []
        while times:
            self.begin()
            for share in sorted(self.random.uniform(0, 1.02) for _ in range(min(times, 4))):
                process = self.start()
                self.wait(process, min(share, 1))
                process.kill()
                process.communicate()
                times -= process.returncode == -signal.SIGKILL
            self.finish()
            redone.append(self.verdict())
        return max(redone)

    def interrupt(self) -> float:
        self.begin()
        process = self.start()
        self.wait(process, 0.5)
        process.send_signal(signal.SIGINT)
        self.stopped(process, "Interrupted")
        self.finish()
        return self.verdict()

    def workers(self) -> float:
        """Two workers, of which one is killed and replaced four times."""
        from distributed import LocalCluster

        self.begin()
        with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
            command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
            command += ["--nthreads", "1", "--host", "127.0.0.1", "--no-dashboard", "--preload", str(DRILLED)]
            environment = os.environ | {"JOURNAL": str(self.journal)}
            with ExitStack() as stack:

                def worker() -> subprocess.Popen[bytes]:
                    started = stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
                    stack.callback(started.kill)
                    return started

                workers, process = [worker(), worker()], self.start("--scheduler", cluster.scheduler_address)
                for share in (0.2, 0.4, 0.6, 0.8):
                    self.wait(process, share)
                    workers.pop(0).kill()
                    workers.append(worker())
                errors = process.communicate()[1]
        assert process.returncode == 0, errors
        return self.verdict()

    def disk(self) -> float:
        with small_disk(self.folder / "disk") as disk:
            self.begin(disk / "out")
            process = self.start()
            self.wait(process, 0.5)
            with (disk / "ballast").open("wb", buffering=0) as ballast:
                while process.poll() is None:
                    with suppress(OSError):
                        ballast.write(bytes(2**20))
            self.stopped(process, "No space left")
            (disk / "ballast").unlink()
            self.finish()
            return self.verdict()

    def chunk(self) -> float:
        """Each shard of the frames that are not done is left cut short, unless its block is done."""
        self.begin()
        process = self.start()
        self.wait(process, 0.4)
        process.kill()
        process.communicate()
        written = {name.split()[0] for name, _ in self.work() if "write-" in name}
        written |= {path.parts[-6] for path in self.out.glob("state/scratch/*/*/*/notes/write-*/[0-9]*.npz")}
        shards = [p for p in self.expected.labels_path.glob("0/c/*/*/*/*") if p.parts[-4] not in written]
        assert shards
        for shard in shards:
            torn = self.out / shard.relative_to(self.expected.path)
            torn.parent.mkdir(parents=True, exist_ok=True)
            torn.write_bytes(shard.read_bytes()[: shard.stat().st_size // 2])
        self.finish()
        return self.verdict()

    def read(self) -> float:
        self.begin()
        assert "the read fails" in self.finish(fault="read")
        return self.verdict()

    def corrupt(self) -> float:
        self.begin()
        chunk = self.movie / "0" / "c" / str(len(self.expected.labels) // 2) / "0" / "0" / "0"
        whole = chunk.read_bytes()
        chunk.write_bytes(whole[: len(whole) // 2])
        try:
            self.stopped(self.start(), str(chunk.relative_to(self.movie / "0")), status=2)
        finally:
            chunk.write_bytes(whole)
        self.finish()
        return self.verdict()

    def stopped(self, process: subprocess.Popen[str], message: str, status: int = 1) -> None:
        errors = process.communicate()[1]
        assert process.returncode == status and message in errors and "Traceback" not in errors, errors
        assert bigcell.status(self.out).state in ("failed", "stopped")


@contextmanager
def small_disk(folder: Path, size: str = "400m") -> Iterator[Path]:
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    drill = Drill(args.folder, "16,32,192,192", "16,96,96", args.seed)
    for fault in args.faults:
        disturb: Callable[[], float] = getattr(drill, fault)
        redone = disturb()
        show(fault=fault, identical=True, redone=abs(round(redone, 4)))
        assert redone < 0.1


if __name__ == "__main__":
    main()
