"""Training movies for the tracker: clean lineages, cut, thinned and damaged as real segmentations are.

A lineage here is a table of id, t, z, y, x, parent, volume and intensity, with NaN for what is unknown.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from bigcell.track.frames import Detections

AXES = ["z", "y", "x"]


@dataclass(frozen=True)
class Movie:
    table: pd.DataFrame  # ids are row numbers; `false` marks what is not a cell
    field: NDArray | None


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


def keep_rows(lineage: pd.DataFrame, kept: NDArray) -> pd.DataFrame:
    """Drop the other rows; their children go to the nearest ancestor that stays."""
    kept, parents = np.asarray(kept), parent_rows(lineage)
    while (orphaned := kept & (parents >= 0) & ~kept[parents]).any():
        parents = np.where((parents >= 0) & (orphaned | ~kept) & ~kept[parents], parents[parents], parents)
    return lineage.assign(parent=_ids_of(lineage, parents))[kept]


def every_nth_frame(lineage: pd.DataFrame, stride: int, offset: int = 0) -> pd.DataFrame:
    thinned = keep_rows(lineage, lineage["t"].to_numpy() % stride == offset)
    return thinned.assign(t=thinned["t"] // stride)


def miss_detections(lineage: pd.DataFrame, share: float, rng: Generator, lasting: float = 0) -> pd.DataFrame:
    """Remove about `share` of the rows; a missed cell is missed again with the probability `lasting`."""
    missed, parents = rng.random(len(lineage)) < share * (1 - lasting), parent_rows(lineage)
    again = (parents >= 0) & (rng.random(len(lineage)) < lasting)
    for _ in range(2):
        missed = missed | (again & missed[parents])
    return keep_rows(lineage, ~missed)


def invent_detections(
    lineage: pd.DataFrame, share: float, rng: Generator, *, faint: bool = False, lasting: float = 0
) -> pd.DataFrame:
    """Add false detections among the cells and around them. Unless `faint`, they look like cells."""
    picked = rng.random(len(lineage)) < share
    false, spacing = lineage[picked].copy(), _nearest(lineage)[0][picked]
    spread = rng.choice([0.5, 1.0, 2.5], len(false)) * spacing
    false[AXES] += _noise(lineage, len(false), rng) * spread[:, None]
    if faint:
        false["volume"] *= np.exp(rng.normal(-1.2, 0.8, len(false)))
        false["intensity"] *= np.exp(rng.normal(-0.4, 0.4, len(false)))
    again = (rng.random(len(false)) < lasting) & (false["t"] < lineage["t"].max()).to_numpy()
    echoes = false[again].assign(t=false["t"][again] + 1)
    echoes[AXES] += _noise(lineage, len(echoes), rng) * 0.1 * spacing[again, None]
    return _with_false(lineage, pd.concat([false, echoes]))


def split_detections(lineage: pd.DataFrame, share: float, rng: Generator) -> pd.DataFrame:
    """Cut cells in two for a frame or two. The larger piece stays the cell, and the other is false."""
    picked, parents = rng.random(len(lineage)) < share, parent_rows(lineage)
    picked |= (parents >= 0) & picked[parents] & (rng.random(len(lineage)) < 0.25)
    lineage, pieces = lineage.copy(), lineage[picked].copy()
    part = rng.uniform(0.05, 0.5, len(pieces))
    direction = _noise(lineage, len(pieces), rng)
    width = np.fmin(np.cbrt(pieces["volume"].to_numpy()), _nearest(lineage)[0][picked])
    cut = (
        direction
        * (rng.uniform(0.35, 0.85, len(pieces)) * width / np.linalg.norm(direction, axis=1))[:, None]
    )
    pieces[AXES] += cut * (1 - part[:, None])
    pieces["volume"] *= part
    lineage.loc[picked, AXES] -= cut * part[:, None]
    lineage.loc[picked, "volume"] *= 1 - part
    return _with_false(lineage, pieces)


def merge_detections(lineage: pd.DataFrame, share: float, rng: Generator) -> pd.DataFrame:
    """Join close neighbours for a frame or two. The larger is the joint detection, and the other missed."""
    (distance, partner), parents = _nearest(lineage), parent_rows(lineage)
    volume, positions = lineage["volume"].to_numpy().copy(), lineage[AXES].to_numpy().copy()
    picked = rng.random(len(lineage)) < 4 * share
    picked |= (parents >= 0) & picked[parents] & (rng.random(len(lineage)) < 0.35)
    picked &= (
        (distance < np.median(distance)) & ~(volume > volume[partner]) & (partner != np.arange(len(volume)))
    )
    picked &= ~picked[partner]
    gone, host = np.flatnonzero(picked), partner[picked]
    weight = np.nan_to_num(volume[gone] / (volume[gone] + volume[host]), nan=0.45)
    positions[host] += weight[:, None] * (positions[gone] - positions[host])
    volume[host] += volume[gone]
    # Sisters that are seen as one have not divided yet: the joint detection is the mother of both.
    heir = np.arange(len(volume))
    heir[gone] = np.where((parents[gone] == parents[host]) & (parents[host] >= 0), host, gone)
    lineage = lineage.assign(
        volume=volume, parent=_ids_of(lineage, np.where(parents >= 0, heir[parents], -1))
    )
    lineage[AXES] = positions
    return keep_rows(lineage, ~picked)


def random_movie(lineage: pd.DataFrame, cells: int, rng: Generator) -> Movie:
    """A stretch of `lineage` with up to about `cells` detections, as some microscope and segmenter saw it."""
    stride = min(int(rng.choice([1, 1, 1, 1, 2, 3, 3, 4])), max(lineage["t"].nunique() // 3, 1))
    lineage = every_nth_frame(lineage, stride, int(rng.choice(lineage["t"])) % stride)
    lineage, field = _random_view(_random_stretch(lineage, cells, rng), rng)
    lineage = _random_measurements(lineage, rng)
    if rng.random() < 0.55:
        level = np.exp(rng.uniform(np.log(0.002), np.log(0.06)))
        merged, split, missed, invented = level * rng.random(4) ** 1.5
        lineage = split_detections(merge_detections(lineage, merged * 0.6, rng), split, rng)
        lineage = miss_detections(lineage, missed, rng, rng.uniform(0, 0.4))
        faint, lasting = rng.random() < 0.6, rng.uniform(0, 0.3)
        lineage = invent_detections(lineage, invented, rng, faint=faint, lasting=lasting)
    if rng.random() < 0.2 and lineage["t"].nunique() > 5:
        blank = rng.choice(lineage["t"].unique()) + np.arange(rng.integers(1, 4))
        spared = rng.random(len(lineage)) < rng.choice([0, 0, 0.03, 0.5])  # the focus may only be poor
        lineage = keep_rows(lineage, ~lineage["t"].isin(blank).to_numpy() | spared)
    if rng.random() < 0.3:
        lineage = lineage.assign(volume=np.nan, intensity=np.nan)
    return Movie(lineage.assign(id=np.arange(len(lineage)), parent=parent_rows(lineage)), field)


def _random_stretch(lineage: pd.DataFrame, cells: int, rng: Generator) -> pd.DataFrame:
    times = lineage["t"].to_numpy()
    middle = rng.choice(times if rng.random() < 0.75 else np.unique(times))
    # Only long movies show cell cycles; short ones have neither a past nor a future to lean on.
    lengths = [rng.integers(2, 7), np.clip(cells // (times == middle).sum(), 6, 40), 100]
    frames = min(rng.choice(lengths, p=[0.35, 0.5, 0.15]), max(10 * cells // (times == middle).sum(), 6))
    start = max(min(middle - frames // 2, times.max() + 1 - frames), times.min())
    return keep_rows(lineage, (times >= start) & (times < start + frames))


def _random_view(lineage: pd.DataFrame, rng: Generator) -> tuple[pd.DataFrame, NDArray | None]:
    """All of the specimen, a few of its families, or a crop through whose sides cells come and go."""
    positions, kind = lineage[AXES].to_numpy(), rng.random()
    extent = np.ptp(positions, axis=0)
    margin = rng.uniform(0.01, 0.3, (2, 3)) * extent.max()
    field = np.array([positions.min(axis=0) - margin[0], positions.max(axis=0) + margin[1]])
    if kind < 0.15:
        parents, founders = parent_rows(lineage), np.arange(len(lineage))
        while (parents[founders] >= 0).any():
            founders = np.where(parents[founders] >= 0, parents[founders], founders)
        distances = np.linalg.norm(positions[founders] - positions[rng.choice(founders)], axis=1)
        reach = np.unique(distances)[: int(np.exp(rng.uniform(0, 3.5)))].max()
        lineage = lineage[distances <= reach]
    elif kind < 0.3:
        centre = positions[rng.integers(len(positions))]
        half = rng.uniform(0.25, 0.6, 3) * extent + 1e-6
        field = np.array([np.maximum(field[0], centre - half), np.minimum(field[1], centre + half)])
        depth = np.minimum(positions - field[0], field[1] - positions)[:, extent > 0].min(
            axis=1, initial=np.inf
        )
        if rng.random() < 0.5:  # the sides cut through nuclei
            visible = np.clip(0.2 + depth / np.cbrt(lineage["volume"]) / 0.7, 0.2, 1)
            lineage = lineage.assign(volume=lineage["volume"] * visible)
        lineage = keep_rows(lineage, depth >= 0)
    return lineage, field if rng.random() < 0.5 else None


def _random_measurements(lineage: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Add errors of position and size, and perhaps a brightness that each cell roughly keeps."""
    lineage, count = lineage.copy(), len(lineage)
    if rng.random() < 0.5:
        error = rng.uniform(0, 0.05) * np.median(_nearest(lineage)[0]) * np.array([rng.uniform(1, 2), 1, 1])
        lineage[AXES] += _noise(lineage, count, rng) * error
        lineage["volume"] *= np.exp(rng.standard_t(4, count).clip(-6, 6) * rng.uniform(0, 0.15))
    if rng.random() < 0.4:
        parents, times = parent_rows(lineage), lineage["t"].to_numpy()
        children = np.bincount(parents[parents >= 0], minlength=count)
        daughter = (parents >= 0) & (children[parents] > 1)
        level = rng.normal(0, rng.uniform(0.03, 0.3), count)
        change = rng.normal(0, 0.02, count) + daughter * rng.normal(0, 0.08, count)
        for t in np.unique(times):
            now = (times == t) & (parents >= 0)
            level[now] = level[parents[now]] + change[now]
        # Condensed chromatin is brighter; a reporter that leaves the nucleus in mitosis is dimmer.
        level += daughter * rng.normal(0.05, 0.3) + (children > 1) * rng.normal(0.05, 0.3)
        lineage["intensity"] = np.exp(level + rng.standard_t(3, count).clip(-8, 8) * rng.uniform(0.01, 0.12))
    return lineage


def _ids_of(lineage: pd.DataFrame, rows: NDArray) -> NDArray:
    return np.where(rows >= 0, lineage["id"].to_numpy()[rows], -1)


def _noise(lineage: pd.DataFrame, count: int, rng: Generator) -> NDArray:
    """Standard normal vectors that leave a 2D movie flat."""
    return rng.normal(size=(count, 3)) * [lineage["z"].any(), 1, 1]


def _nearest(lineage: pd.DataFrame) -> tuple[NDArray, NDArray]:
    """The distance to, and row of, each row's nearest neighbour in its frame (itself if it is alone)."""
    positions = lineage[AXES].to_numpy()
    apart = 10 * np.ptp(positions, axis=0).max() + 100 if len(positions) else 1
    points = np.column_stack([lineage["t"].to_numpy() * apart, positions])
    distances, found = cKDTree(points).query(points, [2], distance_upper_bound=apart / 2)
    alone = np.isinf(distances[:, 0])
    return np.where(alone, 10, distances[:, 0]), np.where(alone, np.arange(len(points)), found[:, 0])


def _with_false(lineage: pd.DataFrame, false: pd.DataFrame) -> pd.DataFrame:
    ids = lineage["id"].to_numpy().max(initial=0) + 1 + np.arange(len(false))
    return pd.concat([lineage, false.assign(id=ids, parent=-1, false=True)], ignore_index=True)
