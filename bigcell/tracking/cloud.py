"""One frame's detections with what can be known from that frame alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from bigcell.tracking.frames import Detections, Rules
from bigcell.tracking.vectors import median, rows

NEIGHBOURS = 10
LONE_SPACING = 15.0  # micrometres; stands in for the spacing around a frame's only cell


@dataclass(frozen=True)
class Cloud:
    """Rows are sorted in space, so that neighbours lie close in memory."""

    t: int
    first: int  # serial number of row 0; serial numbers count detections through the movie
    order: NDArray  # the row of the Detections that each row comes from
    ids: NDArray
    positions: NDArray
    tree: cKDTree
    neighbours: NDArray  # (n, up to NEIGHBOURS), nearest first
    nearest: NDArray  # distance to the first of them
    spacing: NDArray  # mean distance to the first three
    volume: NDArray  # logarithm; NaN where unknown
    brightness: NDArray  # logarithm, over the frame's median so that bleaching cancels; NaN where unknown
    flat: bool  # whether the movie is 2D
    field: NDArray | None
    rules: Rules | None

    def __len__(self) -> int:
        return len(self.ids)


def make_cloud(frame: Detections, first: int) -> Cloud:
    """`frame` must hold at least one detection."""
    count = len(frame.ids)
    order = build_tree(frame.positions).indices.astype(np.int32)
    positions = rows(np.asarray(frame.positions, np.float64), order)
    tree = build_tree(positions)
    volume, brightness = _logarithm(frame.volumes, order), _logarithm(frame.intensities, order)
    if np.isfinite(brightness).any():
        brightness -= median(brightness[np.isfinite(brightness)])
    distances, neighbours = nearest_rows(tree, positions, NEIGHBOURS + 1)
    if count > 1 and distances[:, -1].any():
        spacing = distances[:, 1:4].mean(axis=1)
        spacing = np.maximum(spacing, 0.2 * median(spacing[spacing > 0]) if spacing.any() else LONE_SPACING)
        nearest = distances[:, 1]
    else:
        nearest = spacing = np.full(count, LONE_SPACING)
    plane = 0 if frame.field is None else frame.field[0, 0]
    return Cloud(
        t=int(frame.t),
        first=first,
        order=order,
        ids=np.asarray(frame.ids, np.int64)[order],
        positions=positions,
        tree=tree,
        neighbours=np.ascontiguousarray(neighbours[:, 1:]),
        nearest=nearest.astype(np.float32),
        spacing=spacing.astype(np.float32),
        volume=volume,
        brightness=brightness,
        flat=bool(tree.mins[0] == tree.maxes[0] and (count > 2 or tree.mins[0] == plane)),
        field=frame.field,
        rules=frame.rules,
    )


def build_tree(positions: NDArray) -> cKDTree:
    return cKDTree(positions, leafsize=24, balanced_tree=False, compact_nodes=False)


def nearest_rows(tree: cKDTree, points: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Distances to, and rows of, the `count` nearest points of the tree (fewer if it is smaller)."""
    count = min(count, tree.n)
    distances, found = tree.query(points, count)
    return distances.reshape(-1, count), found.reshape(-1, count).astype(np.int32)


def _logarithm(values: NDArray | None, order: NDArray) -> NDArray:
    result = np.full(len(order), np.nan, np.float32)
    if values is not None:
        ordered = np.asarray(values, np.float64)[order]
        known = np.isfinite(ordered) & (ordered > 0)
        result[known] = np.log(ordered[known])
    return result
