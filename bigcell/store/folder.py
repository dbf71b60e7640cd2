"""Where each part of a result lies, and who may write there."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bigcell.atomic import replacing
from bigcell.errors import InputError
from bigcell.store.frames import FrameRecords

FORMAT = "bigcell result"
FORMAT_VERSION = 1
# What file managers leave in a folder that its owner takes to be empty.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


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
        self._lock_path = self.path / ".bigcell.lock"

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
        with replacing(self.run_path) as partial:
            partial.write_text(json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **run}, indent=2))

    def check_usable(self) -> None:
        """Raise unless this is a result, an empty folder, or nothing yet. Writes nothing."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give a new or empty folder as OUT.")
        if self.path.is_dir() and self.read_run() is None:
            ours = _LITTER | {self._lock_path.name}
            if any(p.name not in ours and not p.match(".*.partial.json") for p in self.path.iterdir()):
                raise InputError(
                    f"{self.path} is not empty and is not a bigcell result. Give a new or empty folder as OUT."
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other runs. The system lets go of it if this one dies."""
        self.check_usable()
        lock = FileLock(self._lock_path, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or give another OUT.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written to: {error.strerror}. Give another OUT.") from None
        try:
            yield
        finally:
            lock.release()


def remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
