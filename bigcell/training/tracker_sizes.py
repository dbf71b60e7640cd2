"""Made-up sizes for a lineage. Species, reporters and segmenters differ so much in how sizes behave that the
tracker must learn to judge, from each movie, what they are worth."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from bigcell.training.tracker_simulation import between
from bigcell.training.tracker_tables import AXES, nearest_neighbours, parent_rows


def invent_volumes(lineage: pd.DataFrame, rng: Generator) -> NDArray:
    """Volumes that divide, regrow, and swell or shrink around mitosis, each by a rule drawn for this movie."""
    count, parents, times = len(lineage), parent_rows(lineage), lineage["t"].to_numpy()
    children = np.bincount(parents[parents >= 0], minlength=count)
    daughter = (parents >= 0) & (children[parents] > 1)
    typical = 3 * np.log(between(rng, 0.35, 1.3) * _room(lineage, parents, daughter))
    grown = typical + rng.normal(0, between(rng, 0.03, 0.6), count)
    if rng.random() < 0.08:  # sizes that say nothing: all alike, or drawn anew in every frame
        return np.exp(grown if rng.random() < 0.6 else np.full(count, typical))

    portion = np.exp(rng.normal(0, between(rng, 0.01, 0.5), count))
    portion /= np.bincount(parents + 1, portion)[parents + 1]
    inherited = np.log(portion) * (1 if rng.random() < 0.6 else rng.uniform(0, 1.4)) * daughter
    lasting = rng.choice([0, 1, rng.random()])  # cleaving cells stay small, and cycling ones grow back
    regrowth, drift = between(rng, 0.01, 0.5), rng.normal(0, between(rng, 0.002, 0.05), count)
    level, phase = grown.copy(), rng.random(count)
    since, until = np.full(count, np.inf), np.where(children > 1, phase, np.inf)
    frames = [np.flatnonzero((times == t) & (parents >= 0)) for t in np.unique(times)]
    for now in frames:
        before = parents[now]
        grown[now] = grown[before] + lasting * inherited[now] + drift[now]
        level[now] = level[before] + regrowth * (grown[before] - level[before]) + inherited[now] + drift[now]
        since[now] = np.where(daughter[now], 1 - phase[before], since[before] + 1)
    for now in reversed(frames):
        now = now[~daughter[now]]
        until[parents[now]] = until[now] + 1
    # Chromatin condenses, envelopes break down and cells round up, so sizes need not add up across a division.
    for wait in (since, until):
        if rng.random() < 0.6:
            strength = rng.normal(-0.25, 0.5) * (1 + rng.normal(0, rng.uniform(0, 0.5), count))
            level += strength * np.exp(-wait / between(rng, 0.5, 5))
    return np.exp(level)


def mismeasure_volumes(lineage: pd.DataFrame, rng: Generator) -> NDArray:
    """The volumes with errors: of single cells, of whole frames, with depth, and from rounded radii."""
    count, level = len(lineage), np.log(lineage["volume"].to_numpy())
    if rng.random() < 0.65:
        level = level + rng.standard_t(rng.choice([2, 4, 30]), count).clip(-6, 6) * between(rng, 0.01, 0.3)
    if rng.random() < 0.15:
        frame = np.unique(lineage["t"], return_inverse=True)[1]
        level = level + rng.normal(0, between(rng, 0.02, 0.2), count)[frame]
    if rng.random() < 0.15:
        depth = lineage["z"].to_numpy()
        level = level + rng.normal(0, 0.3) * (depth - depth.mean()) / (depth.std() + 1e-9)
    if rng.random() < 0.2:
        radius = np.exp(level / 3)
        step = between(rng, 0.03, 0.25) * np.median(radius)
        level = 3 * np.log(np.maximum(np.round(radius / step), 1) * step)
    return np.exp(level)


def _room(lineage: pd.DataFrame, parents: NDArray, daughter: NDArray) -> float:
    """About how wide a cell can be: neither neighbours nor new sisters overlap much."""
    positions = lineage[AXES].to_numpy()
    room = np.median(nearest_neighbours(lineage)[0])
    if daughter.any():
        room = min(room, 3 * np.median(np.linalg.norm(positions[daughter] - positions[parents[daughter]], axis=1)))
    return max(float(room), 1e-6)
