"""A result as napari layers: time in frames, space in the result's own positions."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from bigcell.errors import BigcellWarning
from bigcell.movie.sources import reopen
from bigcell.store.lazy import FrameArray, image_levels, open_labels, renumbered_labels
from bigcell.store.selection import Selection

Layer = tuple[Any, dict[str, Any], str]  # data, keywords, kind
MOST_CELLS = 2_000_000  # in a tracks layer, which napari holds in memory


def napari_layers(selection: Selection) -> list[Layer]:
    geometry, calibrated = selection.geometry, selection.run["input"]["calibrated"]
    place = {
        "scale": (1.0, *geometry.voxel_size.tolist()),
        "translate": (0.0, *geometry.origin(selection.frames.start).tolist()),
        "axis_labels": tuple("tzyx"),
        "units": ("pixel", *["micrometer" if calibrated else "pixel"] * 3),
    }
    layers = _voxels(selection) if selection.folder.labels_path.exists() else []
    return [(data, keywords | place, kind) for data, keywords, kind in layers + _tracks(selection)]


def _voxels(selection: Selection) -> list[Layer]:
    folder, run = selection.folder, selection.run
    labels = renumbered_labels(folder, "track", selection.tracks["track"] if selection.lineages else None)
    layers: list[Layer] = [(labels, {"name": "labels", "multiscale": True, "opacity": 0.4}, "labels")]
    if (movie := reopen(run["input"])) is None:
        warnings.warn(f"{run['input']['name']} is gone or has changed, so no image is shown.", BigcellWarning, 4)
        return layers
    levels = image_levels(movie, open_labels(folder))
    keywords = {"name": "image", "multiscale": True, "rgb": False, "contrast_limits": _contrast(levels, selection)}
    return [(levels, keywords, "image"), *layers]


def _contrast(levels: list[FrameArray], selection: Selection) -> tuple[float, float]:
    """From one coarse plane, through a cell if there is one."""
    t, z, depth = selection.frames.start, levels[0].shape[1] / 2, levels[0].shape[1]
    if (cells := next(filter(len, selection.batches(["t", "track", "z", "y", "x"])), None)) is not None:
        cell = cells.iloc[len(cells) // 2]
        t, z = int(cell["t"]), selection.geometry.to_voxels(int(cell["t"]), cell[list("zyx")].to_numpy())[0]
    plane = levels[-1][t, int(np.clip(z, 0, depth - 1) * levels[-1].shape[1] / depth)]
    values = plane[np.isfinite(plane)].astype(np.float64)
    low, high = np.percentile(values, (1, 99.99)).tolist() if values.size else (0, 1)
    return low, high if high > low else low + 1


def _tracks(selection: Selection) -> list[Layer]:
    if selection.cell_count > MOST_CELLS:
        warnings.warn(
            f"The tracks are not shown: they hold {selection.cell_count} cells, and the limit is {MOST_CELLS}. "
            "Choose some with --frames or --lineages.",
            BigcellWarning,
            4,
        )
        return []
    if not selection.cell_count:
        return []
    cells = pd.concat(selection.batches(["track", "t", "z", "y", "x"], ["lineage", "generation"]))
    cells = cells.sort_values(["track", "t"], ignore_index=True)
    # A layer has one origin for all frames, so tracks go by voxels to lie on the image.
    voxels = selection.geometry.to_voxels(cells["t"].to_numpy(), cells[list("zyx")].to_numpy())
    born = selection.pieces[selection.pieces["parent"] != -1]
    keywords = {
        "name": "tracks",
        "graph": {track: [parent] for track, parent in born[["track", "parent"]].to_numpy().tolist()},
        "features": cells[["lineage", "generation"]],
    }
    return [(np.column_stack([cells["track"], cells["t"], voxels]), keywords, "tracks")]
