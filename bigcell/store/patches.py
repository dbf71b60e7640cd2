"""Changes to stored labels that can be undone."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigcell.atomic import replacing
from bigcell.store.labels import LabelStore

Voxels = NDArray[np.int64]  # (n, 3) indices
Reader = Callable[[tuple[slice, ...]], NDArray[Any]]  # gives a box of one frame


class Patch(NamedTuple):
    voxels: Voxels  # in order of z
    before: NDArray[Any]
    after: NDArray[Any]


@dataclass(frozen=True)
class Patches:
    """A frame has one patch at most. Its file is named as pending while voxels change, so a kill does no harm."""

    store: LabelStore
    folder: Path

    def original(self, t: int) -> Reader:
        """Reads the frame as segmentation left it, whatever patch it has."""
        patch = self._load(t)

        def read(box: tuple[slice, ...]) -> NDArray[Any]:
            labels = self.store.read(t, box)
            if patch:
                near = slice(*np.searchsorted(patch.voxels[:, 0], [box[0].start, box[0].stop]))
                voxels = patch.voxels[near] - [part.start for part in box]
                inside = ((voxels >= 0) & (voxels < labels.shape)).all(axis=1)
                labels[tuple(voxels[inside].T)] = patch.before[near][inside]
            return labels

        return read

    def put(self, t: int, patch: Patch | None) -> None:
        """In place of the frame's present patch. If they are the same, no voxel is written."""
        done, pending = self._paths(t)
        old = self._load(t)
        if old and patch and done.exists() and all(map(np.array_equal, old, patch)):
            return
        if old:
            if done.exists():
                done.replace(pending)
            self._write(t, old.voxels, old.before)
            pending.unlink()
        if patch:
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(pending) as path:
                # Steps between voxels repeat, so they compress far better than indices, and faster.
                steps = np.diff(patch.voxels, axis=0, prepend=0).astype(np.int32)
                np.savez_compressed(path, steps=steps, before=patch.before, after=patch.after)
            self._write(t, patch.voxels, patch.after)
            pending.replace(done)

    def forget(self, t: int) -> None:
        """For a frame whose labels are written anew or cleared."""
        for path in self._paths(t):
            path.unlink(missing_ok=True)

    def _paths(self, t: int) -> tuple[Path, Path]:
        return self.folder / f"{t:06}.npz", self.folder / f"{t:06}.pending.npz"

    def _load(self, t: int) -> Patch | None:
        for path in filter(Path.exists, self._paths(t)):
            with np.load(path) as file:
                return Patch(np.asfortranarray(file["steps"].cumsum(0, np.int64)), file["before"], file["after"])
        return None

    def _write(self, t: int, voxels: Voxels, values: NDArray[Any]) -> None:
        """A shard at a time, so that memory does not depend on the frame."""
        shards = np.ravel_multi_index(tuple((voxels // self.store.shard(0)).T), self.store.levels[0].shape[1:])
        order = np.argsort(shards, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1):
            self.store.set_voxels(t, voxels[rows], values[rows])
