"""run.json: what a result was made from, and so what can be kept when a command is given again."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bigcell.errors import BigcellError, InputError
from bigcell.movie.movie import Movie
from bigcell.settings import Settings
from bigcell.store.folder import Folder, remove
from bigcell.version import __version__

_LIBRARIES = ("dask", "numba", "numpy", "ortools", "scipy", "torch", "zarr")


def plain(data: Any) -> Any:
    """As it would be read back from JSON, so that it compares equal to what is stored."""
    return json.loads(
        json.dumps(data, default=lambda value: os.fspath(value) if isinstance(value, os.PathLike) else "an array")
    )


def describe_input(movie: Movie) -> dict[str, Any]:
    return {
        "name": movie.name,
        "fingerprint": movie.fingerprint(),
        "shape": movie.shape,
        "dtype": movie.dtype.name,
        "axes": movie.axes,
        "channel": movie.channel,
        "voxel_size": movie.voxel_size,
        "calibrated": movie.calibrated,
        "origins": movie.origins,
        "time_step": movie.time_step,
        "channels": movie.channels,
        "position": movie.position,
    }


def check_apart(folder: Folder, movie: Movie) -> None:
    """Input is never written to."""
    for path in (path.resolve() for path in movie.stored.paths):
        owned = (folder.labels_path, folder.graph_path, folder.state_path)
        zarr_root = next(
            (p for p in (path.parent, path) if (p / "zarr.json").exists() or (p / ".zgroup").exists()), path
        )
        if folder.path.is_relative_to(zarr_root) or any(map(path.is_relative_to, owned)):
            raise InputError(f"OUT ({folder.path}) overlaps the input {movie.name}. Give a folder apart from it.")


class Ledger:
    """Each stage records what it depends on. A stage whose record differs is cleared, with all that follows it."""

    def __init__(self, folder: Folder, settings: Settings, lost: threading.Event | None = None) -> None:
        self.folder, self.lost, self._saving = folder, lost or threading.Event(), threading.Lock()
        self.run: dict[str, Any] = folder.read_run() or {"stages": {}, "finished": False}
        self._settings = plain({item.name: getattr(settings, item.name) for item in fields(settings)})

    def check_same_source(self, source: dict[str, Any]) -> None:
        """Another movie's result is somebody's work, not a run to resume. A movie that was moved is the same."""
        before = self.run.get("input")
        if before and before["name"] != source["name"] and before["fingerprint"] != source["fingerprint"]:
            raise InputError(
                f"{self.folder.path} holds the result of {before['name']}, not of {source['name']}. "
                "Give another OUT, or delete that one first."
            )
        if before and before.get("position") != source.get("position", before.get("position")):
            raise InputError(
                f"{self.folder.path} holds the result of the position {before.get('position')}. "
                "Give another OUT, or delete that one first."
            )

    def matches(self, stage: str, depends_on: dict[str, Any]) -> bool:
        return bool(self.run["stages"].get(stage, {}).get("depends_on") == plain(depends_on))

    def is_done(self, stage: str, depends_on: dict[str, Any]) -> bool:
        return self.matches(stage, depends_on) and self.run["stages"][stage]["done"]

    def scratch(self) -> Path:
        """Where the latest segmentation kept its temporary files."""
        return self.folder.scratch(self.run.get("scratch"))

    def reopen(self, stage: str) -> None:
        """Before anything that the stage made is changed."""
        self.run["stages"].get(stage, {})["done"] = False
        self.save(finished=False)

    def start_over(self, source: dict[str, Any], frames: range | None) -> None:
        """Forget first and delete after, so that a kill in between leaves nothing that looks valid."""
        self.save(
            input=source,
            frames=frames and [frames.start, frames.stop],
            stages={},
            warnings=[],
            finished=False,
        )
        folder = self.folder
        remove(folder.report_path, folder.graph_path, folder.cells_path, folder.state_path, folder.labels_path)

    @contextmanager
    def stage(self, name: str, depends_on: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yields the stage's record, for what it chooses or finds."""
        seconds = self.run["stages"][name]["seconds"] if self.matches(name, depends_on) else 0.0
        record = self.run["stages"][name] = {
            "depends_on": plain(depends_on),
            "done": False,
            "seconds": seconds,
        }
        self.save(finished=False, settings=self._settings, versions=_versions())
        start = time.perf_counter()
        try:
            yield record
            record["done"] = True
        finally:
            record["seconds"] = round(seconds + time.perf_counter() - start, 3)
            self.save()

    def save(self, **changes: Any) -> None:
        """Segmentation and tracking both call this, each from its own thread."""
        with self._saving:
            self.check_held()
            self.run.update(changes)
            self.folder.write_run(plain(self.run))

    def check_held(self) -> None:
        if self.lost.is_set():
            raise BigcellError(f"This run stood still so long that another has taken {self.folder.path}") from None


def _versions() -> dict[str, str]:
    return {"bigcell": __version__, **{name: version(name) for name in _LIBRARIES}}
