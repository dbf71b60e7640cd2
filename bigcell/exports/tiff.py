"""Labels, numbered by track, as OME-TIFF."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bigcell.exports.by_track import read_by_track, track_lookups, track_type
from bigcell.exports.stacks import frame_name, strips, write_stack
from bigcell.store.lazy import open_labels
from bigcell.store.selection import Selection


def write(path: Path, selection: Selection, progress: bool) -> None:
    """A file takes all frames, and a folder a file for each."""
    store, dtype = open_labels(selection.folder), track_type(selection, np.uint16)
    count, *shape = store.levels[0].shape
    frames = (
        (t, strips(store, partial(read_by_track, store, t, lookup)))
        for t, lookup in track_lookups(selection, dtype, progress)
    )
    if path.is_dir():
        for t, data in frames:
            write_stack(
                path / frame_name("t", t, count), store, data, tuple(shape), dtype, **_described(selection, "ZYX")
            )
    else:
        data = (strip for _, frame in frames for strip in frame)
        write_stack(path, store, data, (len(selection.frames), *shape), dtype, **_described(selection, "TZYX"))
        next(data, None)  # ends the progress bar


def _described(selection: Selection, axes: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": axes, "Name": "labels by track"}
    if selection.run["input"]["calibrated"]:
        for axis, size in zip("ZYX", selection.geometry.voxel_size.tolist(), strict=True):
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "µm"}
    if step := selection.geometry.time_step:
        metadata |= {"TimeIncrement": step, "TimeIncrementUnit": "s"}
    return {"ome": True, "metadata": metadata}
