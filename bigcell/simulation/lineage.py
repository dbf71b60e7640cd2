"""Turns a real lineage of points into cells that can be rendered."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from bigcell.errors import InputError
from bigcell.simulation.population import INTERPHASE, METAPHASE, TELOPHASE, TRAITS, Cells, Floats

# A nucleus's radius is at most this share of the distance between neighbours, so that they only just touch.
_ROOM = 0.48


@dataclass(frozen=True)
class Staging:
    """Where the movie lies among the table's positions, in micrometres."""

    points: pd.DataFrame  # with the radius to render
    pixel_size: float
    corner: Floats
    shape: tuple[int, ...]


def stage_lineage(points: pd.DataFrame, diameter: float, z_step: float) -> Staging:
    """Pixels are sized so that the typical nucleus is `diameter` across."""
    frames = points.groupby("t")
    room = _ROOM * frames[["z", "y", "x"]].apply(_spacing)
    given = frames["radius"].median()
    typical = np.fmin(given, room).bfill().ffill()
    if not (typical > 0).all():
        raise InputError("The size of the nuclei does not follow from the lineage. Add a column radius.")
    # Whole cells, or points without a size, become nuclei that fit between their neighbours.
    relative = (points["radius"] / points["t"].map(given)).fillna(1).clip(0.6, 1.4)
    points = points.assign(radius=relative * points["t"].map(typical))
    pixel_size = 2 * float(points["radius"].median()) / diameter
    positions, flat = points[["z", "y", "x"]].to_numpy(), points["z"].nunique() == 1
    margin = 2 * points["radius"].max() * np.array([not flat, 1, 1])
    lengths = (np.ptp(positions, axis=0) + 2 * margin) / (pixel_size * np.array([z_step, 1, 1]))
    frame_count = points["t"].max() - points["t"].min() + 1
    return Staging(
        points, pixel_size, positions.min(axis=0) - margin, (int(frame_count), *(int(n) + 1 for n in lengths))
    )


def lineage_cells(staging: Staging, z_step: float, rng: np.random.Generator) -> Iterator[Cells]:
    """The cells of each frame. A cell keeps its looks, and condenses just before and after it divides."""
    points = staging.points
    row_of = pd.Index(points["id"])
    parents = row_of.get_indexer(points["parent"])
    children = np.bincount(parents[parents >= 0], minlength=len(points))
    born = (parents >= 0) & (children[parents] > 1)
    stages = np.select([children > 1, born], [METAPHASE, TELOPHASE], INTERPHASE)
    traits = rng.normal(size=(len(points), TRAITS))
    centres = (points[["z", "y", "x"]].to_numpy() - staging.corner) / staging.pixel_size + (z_step / 2, 0, 0)
    times, radii = points["t"].to_numpy(), points["radius"].to_numpy() / staging.pixel_size
    parent_ids = np.where(parents >= 0, points["parent"], -1)
    for t in range(times[0], times[-1] + 1):
        rows = np.arange(*np.searchsorted(times, (t, t + 1)))
        staying = rows[(parents[rows] >= 0) & ~born[rows]]
        traits[staying] = traits[parents[staying]]
        yield Cells(row_of.to_numpy()[rows], parent_ids[rows], centres[rows], radii[rows], stages[rows], traits[rows])


def _spacing(positions: pd.DataFrame) -> float:
    return float(np.median(KDTree(positions).query(positions, 2)[0][:, 1])) if len(positions) > 1 else np.nan
