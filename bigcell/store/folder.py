"""Where each part of a result lies, and who may write there."""

import hashlib
import json
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import SoftFileLease, Timeout

from bigcell.atomic import replacing
from bigcell.errors import InputError
from bigcell.store.frames import FrameRecords

FORMAT = "bigcell result"
FORMAT_VERSION = 1
# What file managers leave in a folder that its owner takes to be empty.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_HEARTBEAT_SECONDS, _LEASE_SECONDS = 1.0, 30.0


class Folder:
    """Where each part of a result lies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.labels_path = self.path / "labels.ome.zarr"
        self.cells_path = self.path / "cells.parquet"
        self.graph_path = self.path / "tracks.geff"
        self.report_path = self.path / "report.html"
        self.run_path = self.path / "run.json"
        self.state_path = self.path / "state"
        self.records = FrameRecords(self.state_path / "frames")
        self.patches_path = self.state_path / "patches"
        self.corrections_path = self.path / "kept-corrections.csv"
        self.log_path = self.path / "run.log"
        self.worker_logs_path = self.path / "workers"
        self.keys_path = self.path / ".keys"
        self._lock_path = self.path / ".bigcell.lock"

    def scratch(self, root: str | os.PathLike[str] | None) -> Path:
        """For temporary files, under `--scratch` if that was given."""
        if root is None:
            return self.state_path / "scratch"
        return Path(root, f"bigcell-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]}")

    def read_run(self) -> dict[str, Any] | None:
        """None unless this is a bigcell result."""
        try:
            run = json.loads(self.run_path.read_bytes())
        except (OSError, ValueError):
            return None
        if not isinstance(run, dict) or run.get("format") != FORMAT:
            return None
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer bigcell. Upgrade bigcell to use it.")
        return run

    def write_run(self, run: dict[str, Any]) -> None:
        with replacing(self.run_path, durable=True) as partial:
            partial.write_text(json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **run}, indent=2))

    def check_usable(self) -> None:
        """Raise unless this is a result, an empty folder, or nothing yet. Writes nothing."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give a new or empty folder as OUT.")
        if self.path.is_dir() and self.read_run() is None:
            ours = (*LITTER, f"{self._lock_path.name}*", ".*.partial.json")
            if not all(any(map(path.match, ours)) for path in self.path.iterdir()):
                raise InputError(
                    f"{self.path} is not empty and is not a bigcell result. Give a new or empty folder as OUT."
                )

    @contextmanager
    def claimed(self) -> Iterator[threading.Event]:
        """Hold the folder against other runs, on any host. The event is set if one takes it all the same.

        A dead run's claim is taken at once on its own host, and elsewhere after its heartbeat has long been still.
        """
        self.check_usable()
        lost = threading.Event()
        lease = SoftFileLease(
            self._lock_path,
            lease_duration=_LEASE_SECONDS,
            heartbeat_interval=_HEARTBEAT_SECONDS,
            on_compromise=lambda _: lost.set(),
        )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._acquire(lease)
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or give another OUT.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written to: {error.strerror}. Give another OUT.") from None
        try:
            yield lost
        finally:
            lease.release()

    def _acquire(self, lease: SoftFileLease) -> None:
        first = self._heartbeat()
        try:
            lease.acquire(timeout=1.2 * _LEASE_SECONDS, cancel_check=lambda: self._heartbeat() not in (first, None))
        except Timeout:
            if self._heartbeat() != first:
                raise
            # A loss of power can leave the file empty, and such a lease never expires by itself.
            self._lock_path.unlink(missing_ok=True)
            lease.acquire(blocking=False)

    def is_claimed(self) -> bool:
        """Whether a living run holds the folder."""
        first, deadline = self._heartbeat(), time.monotonic() + 3 * _HEARTBEAT_SECONDS
        while (latest := self._heartbeat()) and latest == first and time.monotonic() < deadline:
            time.sleep(0.1)
        return latest not in (first, None)

    def _heartbeat(self) -> int | None:
        """Opening the file makes NFS ask the server."""
        with suppress(OSError), self._lock_path.open("rb") as file:
            return os.fstat(file.fileno()).st_mtime_ns
        return None


def remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
