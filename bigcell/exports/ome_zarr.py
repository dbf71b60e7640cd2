"""Labels, numbered by track, as OME-Zarr in the layout of the result's own."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Index
from bigcell.exports.by_track import read_by_track, track_lookups, track_type
from bigcell.exports.stacks import THREADS
from bigcell.store.labels import LabelStore
from bigcell.store.lazy import open_labels
from bigcell.store.selection import Selection


def write(path: Path, selection: Selection, progress: bool) -> None:
    """Frames that were not chosen stay empty, so that the labels still lie on the movie."""
    source, dtype, geometry = open_labels(selection.folder), track_type(selection, np.uint32), selection.geometry
    shape, calibrated = source.levels[0].shape, selection.run["input"]["calibrated"]
    store = LabelStore.create(path, shape, tuple(geometry.voxel_size), calibrated)
    store = store.follow(shape[0], geometry.origin(selection.frames.start).tolist(), geometry.time_step)
    grids = [BlockGrid(array.shape[1:], store.shard(level)) for level, array in enumerate(store.levels)]
    shards = [(level, index) for level, grid in enumerate(grids) for index in grid.indices()]

    def copy(t: int, lookup: NDArray[Any], shard: tuple[int, Index]) -> None:
        level, index = shard
        store.write_shard(t, level, index, read_by_track(source, t, lookup, grids[level].box(index), level))

    with ThreadPoolExecutor(THREADS) as pool:
        for t, lookup in track_lookups(selection, dtype, progress):
            if lookup.any():
                list(pool.map(partial(copy, t, lookup), shards))
    _name(path)


def _name(path: Path) -> None:
    """The store names its image after the folder, which has a temporary name."""
    group = zarr.open_group(path, mode="r+")
    ome: Any = group.attrs["ome"]
    ome["multiscales"][0]["name"] = "labels by track"
    group.attrs["ome"] = ome
