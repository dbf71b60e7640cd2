"""Labels and images as arrays that read only what is asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.blocks.grid import Box
from bigcell.errors import InputError
from bigcell.movie.movie import Movie
from bigcell.store.batches import kept_cells, value_range
from bigcell.store.folder import Folder
from bigcell.store.labels import LabelStore
from bigcell.store.selection import label_lookup, renumber

_PIECE = 2**25  # voxels read at once for a coarse level of an image


@dataclass(frozen=True)
class FrameArray:
    """T, Z, Y, X, indexed by integers and slices. Unlike Dask's, its cost does not grow with the number of chunks."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, Box], NDArray[Any]]
    ndim = 4

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        key = np.index_exp[key]
        chosen = [range(n)[part] for n, part in zip(self.shape, (*key, *[slice(None)] * (4 - len(key))), strict=True)]
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in chosen]
        voxels = np.empty([len(span) for span in spans], self.dtype)
        for index, t in enumerate(spans[0] if voxels.size else ()):
            box = tuple(slice(min(span), max(span) + 1) for span in spans[1:])
            voxels[index] = self.read(t, box)[tuple(slice(None, None, span.step) for span in spans[1:])]
        return voxels[tuple(slice(None) if isinstance(span, range) else 0 for span in chosen)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)


def open_labels(folder: Folder) -> LabelStore:
    if not folder.labels_path.exists():
        raise InputError(
            f"{folder.path} has no labels, since it was tracked from a table of points. "
            "Use its cells, or export it as csv, geff or trackmate."
        )
    return LabelStore.open(folder.labels_path)


def renumbered_labels(folder: Folder, column: str, only: pd.Series | None = None) -> list[FrameArray]:
    """Each level, with masks that hold their cells' `column`. Rejected cells and values not in `only` are 0."""
    store, dtype = open_labels(folder), np.promote_types(np.uint32, _type_for(folder.cells_path, column))
    lookups = _Lookups(folder.cells_path, column, only, dtype)
    return [
        FrameArray(array.shape, dtype, partial(_read_renumbered, store, level, lookups))
        for level, array in enumerate(store.levels)
    ]


def _type_for(path: Path, column: str) -> np.dtype[Any]:
    return np.min_scalar_type(value_range(path, column)[1])


@dataclass(frozen=True, eq=False)
class _Lookups:
    path: Path
    column: str
    only: pd.Series | None
    dtype: np.dtype[Any]


@lru_cache(maxsize=8)
def _lookup(lookups: _Lookups, t: int) -> NDArray[Any]:
    cells = pd.concat(kept_cells(lookups.path, ["label", lookups.column], range(t, t + 1)))
    cells = cells[cells["label"] > 0]
    if lookups.only is not None:
        cells = cells[cells[lookups.column].isin(lookups.only)]
    return label_lookup(cells["label"], cells[lookups.column], lookups.dtype)


def _read_renumbered(store: LabelStore, level: int, lookups: _Lookups, t: int, box: Box) -> NDArray[Any]:
    return renumber(store.read(t, box, level), _lookup(lookups, t))


def image_levels(movie: Movie, store: LabelStore) -> list[FrameArray]:
    """The movie at the voxels that each level of its labels holds."""
    strides = np.cumprod([(1, 1, 1), *map(store.stride_to, range(1, len(store.levels)))], axis=0).tolist()
    return [
        FrameArray(array.shape, movie.dtype, partial(_read_strided, movie, stride))
        for array, stride in zip(store.levels, strides, strict=True)
    ]


def _read_strided(movie: Movie, stride: list[int], t: int, box: Box) -> NDArray[Any]:
    (planes, rows, columns), (z, y, x) = box, stride
    area = tuple(slice(part.start * n, (part.stop - 1) * n + 1) for part, n in ((rows, y), (columns, x)))
    voxels = math.prod(part.stop - part.start for part in area)
    count = max(min(movie.chunks[0], _PIECE // voxels) // z, 1)
    slabs = (slice(i * z, (min(i + count, planes.stop) - 1) * z + 1) for i in range(planes.start, planes.stop, count))
    return np.concatenate([movie.read(t, (slab, *area))[::z, ::y, ::x].copy() for slab in slabs])
