"""Stored labels, renumbered by track."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bigcell.blocks.grid import Box
from bigcell.errors import InputError
from bigcell.exports.counting import counted_frames
from bigcell.store.batches import value_range
from bigcell.store.labels import LabelStore
from bigcell.store.selection import Selection, label_lookup, renumber


def track_type(selection: Selection, least: DTypeLike) -> np.dtype[Any]:
    highest = value_range(selection.folder.cells_path, "track")[1]
    if highest >= 2**32:
        raise InputError(f"Track numbers reach {highest}, and these labels have 32 bits. Export csv or geff instead.")
    return np.promote_types(least, np.min_scalar_type(highest))


def track_lookups(selection: Selection, dtype: DTypeLike, progress: bool) -> Iterator[tuple[int, NDArray[Any]]]:
    for t, cells in counted_frames(selection, progress):
        yield t, label_lookup(cells["label"], cells["track"], dtype)


def read_by_track(store: LabelStore, t: int, lookup: NDArray[Any], box: Box, level: int = 0) -> NDArray[Any]:
    return renumber(store.read(t, box, level), lookup)
