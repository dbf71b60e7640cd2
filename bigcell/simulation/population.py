"""Where cells are, and how they move, jostle and divide."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bigcell.simulation.specimen import Specimen

Floats = NDArray[np.float64]

TRAITS = 16
INTERPHASE, PROPHASE, METAPHASE, TELOPHASE = range(4)
# Radii of the shell, relative to the ellipsoid that the box holds. It takes a quarter of the box.
_SHELL_INNER, _SHELL_OUTER = 0.72, 0.95
# Division slows as the tissue fills, and stops at this many times the first frame's cells.
_CAPACITY = 1.25


@dataclass
class Cells:
    """One frame's cells. Positions are z, y, x, all in pixels of y and x."""

    ids: NDArray[np.int64]
    parents: NDArray[np.int64]
    centres: Floats
    radii: Floats
    stages: NDArray[np.int64]
    traits: Floats  # standard normal numbers that fix a cell's looks for life

    def take(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def populate(specimen: Specimen, extent: Floats, rng: np.random.Generator, count: int | None = None) -> Cells:
    """The first frame, in a box of the given size."""
    radius = specimen.diameter / 2
    tissue = {"box": 1.0, "shell": 0.25, "clumps": 0.3}[specimen.layout]
    if count is None:
        volume = np.maximum(extent, specimen.diameter).prod()
        count = max(1, round(specimen.fill * tissue * volume / (4 / 3 * np.pi * radius**3)))
    centres = rng.random((count, 3)) * extent
    if specimen.layout == "shell":
        directions = _unit(rng.normal(size=(count, 3)))
        centres = (1 + directions * rng.uniform(_SHELL_INNER, _SHELL_OUTER, (count, 1))) * extent / 2
    elif specimen.layout == "clumps":
        centres = centres[rng.integers(count // 12 + 1, size=count)] + rng.normal(0, radius, (count, 3))
    traits = rng.normal(size=(count, TRAITS))
    rate = specimen.division_rate
    stages = rng.choice(4, size=count, p=[1 - 3 * rate, rate, rate, rate])
    radii = _grown_radii(traits, stages, specimen) * np.where(stages == TELOPHASE, 0.5 ** (1 / 3), 1)
    cells = Cells(np.arange(1, count + 1), np.full(count, -1), centres, radii, stages, traits)
    _jostle(cells, specimen, extent, rounds=30)
    return cells


def develop(specimen: Specimen, extent: Floats, frames: int, rng: np.random.Generator) -> Iterator[Cells]:
    """The cells of each frame in turn. Ids run on from frame to frame."""
    cells = populate(specimen, extent, rng)
    first_count = len(cells.ids)
    phases = rng.uniform(0, 2 * np.pi, 3)
    yield cells
    for t in range(1, frames):
        room = (_CAPACITY - len(cells.ids) / first_count) / (_CAPACITY - 1)
        cells = _advance_cycle(cells, specimen, specimen.division_rate * room, rng)
        step = specimen.speed * specimen.diameter
        # Each component varies along another axis, so the flow compresses nothing.
        waves = np.roll(cells.centres, 1, axis=1) * (2 * np.pi / (16 * specimen.diameter))
        cells.centres += 0.7 * step * np.sin(waves + phases + 0.2 * t)
        cells.centres += rng.normal(0, 0.25 * step, cells.centres.shape)
        _jostle(cells, specimen, extent, rounds=6)
        yield cells


def division_axes(traits: Floats) -> Floats:
    return _unit(traits[:, 1:4])


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _grown_radii(traits: Floats, stages: NDArray[np.int64], specimen: Specimen) -> Floats:
    swelling = specimen.swelling * np.isin(stages, (PROPHASE, METAPHASE)) * (1 + 0.4 * traits[:, 14].clip(-2, 2))
    return specimen.diameter / 2 * (1 + swelling) * np.exp(specimen.size_spread * traits[:, 0].clip(-2, 2))


def _advance_cycle(before: Cells, specimen: Specimen, rate: float, rng: np.random.Generator) -> Cells:
    count = len(before.ids)
    mothers = np.flatnonzero(before.stages == METAPHASE)
    cells = before.take(np.concatenate([np.arange(count), mothers]))
    cells.parents, cells.ids = cells.ids, before.ids.max() + 1 + np.arange(len(cells.ids))
    entering = (cells.stages == INTERPHASE) & (rng.random(len(cells.ids)) < rate)
    cells.stages = np.where((cells.stages != INTERPHASE) | entering, (cells.stages + 1) % 4, INTERPHASE)
    cells.radii += 0.15 * (_grown_radii(cells.traits, cells.stages, specimen) - cells.radii)
    apart = division_axes(before.traits[mothers]) * before.radii[mothers, None] * 0.95
    cells.centres[mothers] += apart
    cells.centres[count:] -= apart
    cells.radii[cells.stages == TELOPHASE] *= 0.5 ** (1 / 3)
    cells.traits[count:, 8:] = rng.normal(size=(len(mothers), TRAITS - 8))
    return cells


def _jostle(cells: Cells, specimen: Specimen, extent: Floats, rounds: int) -> None:
    """Push overlapping cells apart, and keep them in the tissue."""
    centres, reach = cells.centres, cells.radii / specimen.crowding
    margin = np.minimum(0.2 * specimen.diameter, extent / 2)
    for _ in range(rounds if len(centres) else 0):
        first, second = KDTree(centres).query_pairs(2 * reach.max(), output_type="ndarray").T
        offsets = centres[first] - centres[second]
        overlap = (reach[first] + reach[second] - np.linalg.norm(offsets, axis=1)).clip(0)
        push = _unit(offsets) * overlap[:, None] * 0.5
        np.add.at(centres, first, push)
        np.add.at(centres, second, -push)
        if specimen.layout == "shell":
            relative = 2 * centres / extent - 1
            level = np.linalg.norm(relative, axis=1, keepdims=True).clip(_SHELL_INNER, _SHELL_OUTER)
            centres[:] = (1 + _unit(relative) * level) * extent / 2
        np.clip(centres, margin, extent - margin, out=centres)
