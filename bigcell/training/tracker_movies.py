"""Training movies for the tracker: clean lineages, cut, thinned and damaged at random."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from bigcell.training.tracker_damage import (
    invent_detections,
    merge_detections,
    miss_detections,
    miss_newborns,
    random_vectors,
    split_detections,
)
from bigcell.training.tracker_sizes import invent_volumes, mismeasure_volumes
from bigcell.training.tracker_tables import (
    AXES,
    every_nth_frame,
    keep_rows,
    nearest_neighbours,
    parent_rows,
)


@dataclass(frozen=True)
class Movie:
    table: pd.DataFrame  # ids are row numbers; `false` marks what is not a whole cell
    field: NDArray | None


def random_movie(lineage: pd.DataFrame, cells: int, rng: Generator) -> Movie:
    """A stretch of `lineage` with up to about `cells` detections, as some microscope and segmenter saw it."""
    stride = min(int(rng.choice([1, 1, 1, 1, 2, 3, 3, 4])), max(lineage["t"].nunique() // 3, 1))
    lineage = every_nth_frame(lineage, stride, int(rng.choice(lineage["t"])) % stride)
    lineage = _random_stretch(lineage, cells, rng)
    if lineage["volume"].isna().all() or rng.random() < 0.5:
        lineage = lineage.assign(volume=invent_volumes(lineage, rng))
    lineage, field = _random_view(lineage, rng)
    lineage = _random_measurements(lineage, rng)
    if rng.random() < 0.55:
        level = np.exp(rng.uniform(np.log(0.002), np.log(0.06)))
        merged, split, missed, invented = level * rng.random(4) ** 1.5
        lineage = split_detections(merge_detections(lineage, merged * 0.6, rng), split, rng)
        lineage = miss_detections(lineage, missed, rng, rng.uniform(0, 0.4))
        lineage = miss_newborns(lineage, rng.choice([0, rng.uniform(0, 0.25)]), rng)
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
    frames = min(rng.choice(np.array(lengths), p=[0.35, 0.5, 0.15]), max(10 * cells // (times == middle).sum(), 6))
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
    elif kind < 0.35:
        centre = positions[rng.integers(len(positions))]
        half = rng.uniform(0.25, 0.6, 3) * extent + 1e-6
        field = np.array([np.maximum(field[0], centre - half), np.minimum(field[1], centre + half)])
        depth = np.minimum(positions - field[0], field[1] - positions)[:, extent > 0].min(axis=1, initial=np.inf)
        if rng.random() < 0.5:  # the sides cut through nuclei
            visible = np.clip(0.2 + depth / np.cbrt(lineage["volume"]) / 0.7, 0.2, 1)
            lineage = lineage.assign(volume=lineage["volume"] * visible)
        lineage = keep_rows(lineage, depth >= 0)
    return lineage, field if rng.random() < 0.5 else None


def _random_measurements(lineage: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Add errors of position and size, and perhaps a brightness that each cell roughly keeps."""
    lineage, count = lineage.copy(), len(lineage)
    if rng.random() < 0.5:
        error = rng.uniform(0, 0.05) * np.median(nearest_neighbours(lineage)[0]) * np.array([rng.uniform(1, 2), 1, 1])
        lineage[AXES] += random_vectors(lineage, count, rng) * error
    if rng.random() < 0.8:
        lineage["volume"] = mismeasure_volumes(lineage, rng)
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
