"""Cells as lists of voxels."""

import numpy as np
import zarr
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bigcell.blocks.grid import behind, box_shape, corner, expand
from bigcell.errors import BigcellError
from bigcell.store.patches import Voxels


def read_cell(labels: zarr.Array, t: int, label: int, centre: NDArray[np.float64], count: int) -> Voxels:
    """The window around the centre grows until it holds all `count` voxels."""
    middle, reach = tuple(slice(c, c + 1) for c in np.rint(centre).astype(int).tolist()), int(np.cbrt(count)) + 2
    while True:
        window = expand(middle, (reach,) * 3, labels.shape[1:])
        voxels = np.argwhere(labels[behind(t, window)] == label)
        if len(voxels) >= count:
            return voxels + corner(window)
        if box_shape(window) == labels.shape[1:]:
            raise BigcellError(f"The labels of frame {t} were changed by another program. Delete the result folder")
        reach *= 2


def touch(a: Voxels, b: Voxels) -> bool:
    """With a voxel between them at most, as a dark contact leaves."""
    return bool(KDTree(a).query(b, distance_upper_bound=2.1)[0].min() < np.inf)


def cut_off(points: NDArray[np.float64], direction: NDArray[np.float64], share: float) -> NDArray[np.bool_] | None:
    """Which points make up the nucleus that lies in `direction` from their centre; None if it lies outside.

    Two nuclei side by side are longest along the line between them, so the cut is across that axis.
    """
    offsets = points - points.mean(axis=0)
    spread, axes = np.linalg.eigh(offsets.T @ offsets / len(points))
    if np.linalg.norm(offsets - direction, axis=1).min() > 0.5 * np.sqrt(spread[-1]):
        return None
    axis = axes[:, -1] * np.sign(axes[:, -1] @ direction)
    if abs(axis @ direction) <= 0.5 * np.linalg.norm(direction):
        axis = direction
    along = offsets @ axis
    part = along > np.quantile(along, 1 - share)
    return part if part.any() else None
