"""Changes to stored labels that can be undone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from bigcell.atomic import replacing
from bigcell.store.labels import LabelStore

Voxels = NDArray[np.int64]  # (n, 3) indices
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or a pool's


@dataclass(frozen=True)
class Patches:
    """A frame's old values are on disk before any is changed, so a patch cut short by a kill can be undone too."""

    store: LabelStore
    folder: Path
    map: Mapper = map

    def apply(self, t: int, voxels: Voxels, before: NDArray[Any], after: NDArray[Any]) -> None:
        """At most once per frame."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{t:06}.npz") as path:
            np.savez_compressed(path, voxels=voxels, before=before)
        self._set(t, voxels, after)

    def forget(self, t: int) -> None:
        """For a frame whose labels are written anew or cleared."""
        (self.folder / f"{t:06}.npz").unlink(missing_ok=True)

    def undo_all(self) -> None:
        for path in sorted(self.folder.glob("[0-9]*.npz")):
            with np.load(path) as patch:
                self._set(int(path.stem), patch["voxels"], patch["before"])
            path.unlink()

    def _set(self, t: int, voxels: Voxels, values: NDArray[Any]) -> None:
        for level, array in enumerate(self.store.levels):
            if level:
                stride = self.store.stride_to(level)
                sampled = (voxels % stride == 0).all(axis=1)
                voxels, values = voxels[sampled] // stride, values[sampled]
            chunks = np.ravel_multi_index(tuple((voxels // array.chunks[1:]).T), array.cdata_shape[1:])
            order = np.argsort(chunks)
            groups = np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1) if len(order) else []
            list(self.map(partial(_set_in_chunk, array, t, voxels, values), groups))


def _set_in_chunk(array: zarr.Array, t: int, voxels: Voxels, values: NDArray[Any], rows: NDArray[np.intp]) -> None:
    array.vindex[(np.full(len(rows), t), *voxels[rows].T)] = values[rows]
