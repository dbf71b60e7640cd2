"""Lineages as tables of id, t, z, y, x, parent, volume, intensity and false, with NaN for what is unknown."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from bigcell.tracking.frames import Detections

AXES = ["z", "y", "x"]


def as_lineage(table: pd.DataFrame) -> pd.DataFrame:
    """From a table of id, t, z, y, x, parent and perhaps radius."""
    volume = 4 / 3 * np.pi * table["radius"].astype(float) ** 3 if "radius" in table else np.nan
    lineage = table[["id", "t", *AXES, "parent"]].astype(dict.fromkeys(AXES, float))
    return lineage.assign(volume=volume, intensity=np.nan, false=False)


def as_frames(lineage: pd.DataFrame) -> list[Detections]:
    lineage = lineage.sort_values("t", kind="stable")
    times, starts = np.unique(lineage["t"], return_index=True)
    columns = [np.split(lineage[name].to_numpy(), starts[1:]) for name in ("id", AXES, "volume", "intensity")]
    return [Detections(int(t), *values) for t, *values in zip(times, *columns, strict=False)]


def parent_rows(lineage: pd.DataFrame) -> NDArray:
    return pd.Index(lineage["id"]).get_indexer(pd.Index(lineage["parent"]))


def ids_of(lineage: pd.DataFrame, rows: NDArray) -> NDArray:
    return np.where(rows >= 0, lineage["id"].to_numpy()[rows], -1)


def keep_rows(lineage: pd.DataFrame, kept: NDArray) -> pd.DataFrame:
    """Drop the other rows; their children go to the nearest ancestor that stays."""
    kept, parents = np.asarray(kept), parent_rows(lineage)
    while (orphaned := kept & (parents >= 0) & ~kept[parents]).any():
        parents = np.where((parents >= 0) & (orphaned | ~kept) & ~kept[parents], parents[parents], parents)
    return lineage.assign(parent=ids_of(lineage, parents))[kept]


def every_nth_frame(lineage: pd.DataFrame, stride: int, offset: int = 0) -> pd.DataFrame:
    thinned = keep_rows(lineage, lineage["t"].to_numpy() % stride == offset)
    return thinned.assign(t=thinned["t"] // stride)


def nearest_neighbours(lineage: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """The distance to, and row of, each row's nearest neighbour in its frame (itself if it is alone)."""
    positions = lineage[AXES].to_numpy()
    apart = 10 * np.ptp(positions, axis=0).max() + 100 if len(positions) else 1
    points = np.column_stack([lineage["t"].to_numpy() * apart, positions])
    distances, found = cKDTree(points).query(points, [2], distance_upper_bound=apart / 2)
    alone = np.isinf(distances[:, 0])
    return np.where(alone, 10, distances[:, 0]), np.where(alone, np.arange(len(points)), found[:, 0])
