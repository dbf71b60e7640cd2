"""The mistakes that segmentation makes, added to a clean lineage whose truth is kept up to date."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from bigcell.training.tracker_tables import (
    AXES,
    ids_of,
    keep_rows,
    nearest_neighbours,
    parent_rows,
)


def miss_detections(lineage: pd.DataFrame, share: float, rng: Generator, lasting: float = 0) -> pd.DataFrame:
    """Remove about `share` of the rows; a missed cell is missed again with the probability `lasting`."""
    missed, parents = rng.random(len(lineage)) < share * (1 - lasting), parent_rows(lineage)
    again = (parents >= 0) & (rng.random(len(lineage)) < lasting)
    for _ in range(2):
        missed = missed | (again & missed[parents])
    return keep_rows(lineage, ~missed)


def miss_newborns(lineage: pd.DataFrame, share: float, rng: Generator) -> pd.DataFrame:
    """Remove about `share` of the daughters from their first frame, in which they look least like nuclei."""
    newborn = (lineage["parent"].duplicated(keep=False) & (lineage["parent"] != -1)).to_numpy()
    return keep_rows(lineage, ~newborn | (rng.random(len(lineage)) >= share))


def invent_detections(
    lineage: pd.DataFrame, share: float, rng: Generator, *, faint: bool = False, lasting: float = 0
) -> pd.DataFrame:
    """Add false detections among the cells and around them. Unless `faint`, they look like cells."""
    picked = rng.random(len(lineage)) < share
    false, spacing = lineage[picked].copy(), nearest_neighbours(lineage)[0][picked]
    spread = rng.choice([0.5, 1.0, 2.5], len(false)) * spacing
    false[AXES] += random_vectors(lineage, len(false), rng) * spread[:, None]
    if faint:
        false["volume"] *= np.exp(rng.normal(-1.2, 0.8, len(false)))
        false["intensity"] *= np.exp(rng.normal(-0.4, 0.4, len(false)))
    again = (rng.random(len(false)) < lasting) & (false["t"] < lineage["t"].max()).to_numpy()
    echoes = false[again].assign(t=false["t"][again] + 1)
    echoes[AXES] += random_vectors(lineage, len(echoes), rng) * 0.1 * spacing[again, None]
    return _with_false(lineage, pd.concat([false, echoes]))


def split_detections(lineage: pd.DataFrame, share: float, rng: Generator) -> pd.DataFrame:
    """Cut cells in two for a frame or two. The larger piece keeps the links.

    Both count as false, since whichever is left without a parent is the one too many.
    """
    picked, parents = rng.random(len(lineage)) < share, parent_rows(lineage)
    picked |= (parents >= 0) & picked[parents] & (rng.random(len(lineage)) < 0.25)
    lineage, pieces = lineage.copy(), lineage[picked].copy()
    part = rng.uniform(0.05, 0.5, len(pieces))
    direction = random_vectors(lineage, len(pieces), rng)
    width = np.fmin(np.cbrt(pieces["volume"].to_numpy()), nearest_neighbours(lineage)[0][picked])
    cut = direction * (rng.uniform(0.35, 0.85, len(pieces)) * width / np.linalg.norm(direction, axis=1))[:, None]
    pieces[AXES] += cut * (1 - part[:, None])
    pieces["volume"] *= part
    lineage.loc[picked, AXES] -= cut * part[:, None]
    lineage.loc[picked, "volume"] *= 1 - part
    lineage.loc[picked, "false"] = True
    return _with_false(lineage, pieces)


def merge_detections(lineage: pd.DataFrame, share: float, rng: Generator) -> pd.DataFrame:
    """Join close neighbours for a frame or two. The larger is the joint detection, and the other missed."""
    (distance, partner), parents = nearest_neighbours(lineage), parent_rows(lineage)
    volume, positions = lineage["volume"].to_numpy().copy(), lineage[AXES].to_numpy().copy()
    picked = rng.random(len(lineage)) < 4 * share
    picked |= (parents >= 0) & picked[parents] & (rng.random(len(lineage)) < 0.35)
    picked &= (distance < np.median(distance)) & ~(volume > volume[partner]) & (partner != np.arange(len(volume)))
    picked &= ~picked[partner]
    gone, host = np.flatnonzero(picked), partner[picked]
    weight = np.nan_to_num(volume[gone] / (volume[gone] + volume[host]), nan=0.45)
    positions[host] += weight[:, None] * (positions[gone] - positions[host])
    volume[host] += volume[gone]
    # Sisters that are seen as one have not divided yet: the joint detection is the mother of both.
    heir = np.arange(len(volume))
    heir[gone] = np.where((parents[gone] == parents[host]) & (parents[host] >= 0), host, gone)
    lineage = lineage.assign(volume=volume, parent=ids_of(lineage, np.where(parents >= 0, heir[parents], -1)))
    lineage[AXES] = positions
    return keep_rows(lineage, ~picked)


def random_vectors(lineage: pd.DataFrame, count: int, rng: Generator) -> NDArray:
    """Standard normal vectors that leave a 2D movie flat."""
    return rng.normal(size=(count, 3)) * [lineage["z"].any(), 1, 1]


def _with_false(lineage: pd.DataFrame, false: pd.DataFrame) -> pd.DataFrame:
    ids = lineage["id"].to_numpy().max(initial=0) + 1 + np.arange(len(false))
    return pd.concat([lineage, false.assign(id=ids, parent=-1, false=True)], ignore_index=True)
