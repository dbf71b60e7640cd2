"""state/tracking: the rows that tracking has made, and the moments from which it can go on."""

import time
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from bigcell.atomic import replacing
from bigcell.pipeline.snapshots import load_snapshot, save_snapshot
from bigcell.store.cells import RowLog
from bigcell.store.folder import Folder, remove

LEAST_SECONDS = 1.0  # between checkpoints
LARGEST_SHARE = 0.02  # of the time, for writing them
_KEPT = 3  # the latest frames may be segmented again, as when they were still being acquired
_DAMAGED = (OSError, BadZipFile, EOFError, ValueError, KeyError, TypeError, IndexError)


class Checkpoints:
    """A frame's stamp stands for all that tracking took from it. Checkpoint n holds for the first n stamps."""

    def __init__(self, folder: Folder) -> None:
        self.path = folder.state_path / "tracking"
        self.log = RowLog(self.path / "rows.arrows")
        self._progress_path = self.path / "progress.npz"
        self._due = 0.0
        self.stamps: list[int] = []
        self.tracked = 0  # frames whose rows are safe
        try:
            with np.load(self._progress_path) as file:
                self.stamps, self.tracked = file["stamps"].tolist(), int(file["tracked"])
        except _DAMAGED:
            pass

    def unchanged(self, stamps: Iterable[int]) -> int:
        """How many frames are as they were. Asks for no stamp beyond the first that differs."""
        return sum(takewhile(bool, map(eq, self.stamps, stamps)))

    def resume(self, unchanged: int, classes: Iterable[type]) -> Any:
        """Goes back to the last checkpoint within so many frames, and gives its memory, or None."""
        self.path.mkdir(parents=True, exist_ok=True)
        remove(*self.path.glob(".*.partial*"))
        memory, size, frames, self.tracked = None, 0, 0, 0
        for path in reversed(self._saved()):
            if int(path.stem) <= unchanged and (found := self._load(path, classes)):
                frames, (memory, size, self.tracked) = int(path.stem), found
                break
            path.unlink()
        del self.stamps[frames:]
        self.note(self.tracked)
        self.log.cut(size)
        self._due = time.monotonic() + LEAST_SECONDS
        return memory

    def save_if_due(self, memory: Any, tracked: int) -> None:
        """`memory` must cover just the frames in `stamps`, and the log hold the rows of `tracked` frames."""
        start = time.monotonic()
        if start >= self._due:
            self.log.sync()
            self.note(tracked)
            save_snapshot(self.path / f"{len(self.stamps):06}.npz", (memory, self.log.size, tracked))
            remove(*self._saved()[:-_KEPT])
            end = time.monotonic()
            self._due = end + max(LEAST_SECONDS, (end - start) / LARGEST_SHARE)

    def note(self, tracked: int) -> None:
        self.tracked = tracked
        with replacing(self._progress_path) as partial:
            np.savez(partial, stamps=np.array(self.stamps, np.uint64), tracked=tracked)

    def clear(self) -> None:
        remove(self._progress_path, self.path)

    def _saved(self) -> list[Path]:
        return sorted(self.path.glob("[0-9]*.npz"), key=lambda path: int(path.stem))

    def _load(self, path: Path, classes: Iterable[type]) -> tuple[Any, int, int] | None:
        try:
            memory, size, tracked = load_snapshot(path, classes)
        except _DAMAGED:
            return None
        return (memory, size, tracked) if size <= self.log.size else None
