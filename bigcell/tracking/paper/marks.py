"""Which objects of the first frame a user has marked."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from bigcell.blocks.grid import corner
from bigcell.tracking.paper.costs import gamma
from bigcell.tracking.paper.scenes import LabelScene, Objects, Scene


def under_markers(blocks: Iterable[tuple[NDArray, NDArray]]) -> NDArray[np.int64]:
    """From blocks of markers and of labels, the row of the object that each marker covers most, or -1.

    A marker is all that has one value. If there is only one value, each object that it touches is marked.
    """
    parts = []
    for markers, labels in blocks:
        marking = markers > 0
        parts.append(pd.DataFrame({"marker": markers[marking], "label": labels[marking]}).value_counts())
    overlaps = pd.concat(parts).groupby(["marker", "label"]).sum().reset_index()
    hits = overlaps[overlaps["label"] > 0].sort_values("count", ascending=False, kind="stable")
    count = overlaps["marker"].nunique()
    rows = (hits if count == 1 else hits.drop_duplicates("marker"))["label"].to_numpy(np.int64) - 1
    return np.r_[rows, np.full(max(count - len(rows), 0), -1)]


def at_points(t: int, points: NDArray, objects: Objects, scene: Scene) -> NDArray[np.int64]:
    """The row of the object under each position, else of the nearest within the edge of a cube of its volume, or -1."""
    if not len(objects.ids) or not len(points):
        return np.full(len(points), -1)
    points = scene.ruler.geometry.to_voxels(t, points) if isinstance(scene, LabelScene) else points.copy()
    if scene.dimensions == 2:
        points[:, 0] = objects.positions[0, 0]
    distances, rows = cKDTree(objects.positions).query(points)
    rows = np.where(distances <= [gamma(volume, scene.dimensions) / 2 for volume in objects.volumes[rows]], rows, -1)
    for box, labels in scene.blocks(t) if isinstance(scene, LabelScene) else ():
        voxels = np.rint(points - corner(box))
        inside = np.flatnonzero(((voxels >= 0) & (voxels < labels.shape)).all(axis=1))
        under = labels[*voxels[inside].astype(np.int64).T]
        rows[inside[under > 0]] = under[under > 0] - 1
    return rows
