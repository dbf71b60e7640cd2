"""A smooth flow field from the displacements of neighbouring cells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bigcell.kernels import kernel
from bigcell.tracking.cloud import Cloud


@dataclass(frozen=True)
class Matches:
    """Where the rows of a frame are thought to go in the next."""

    moves: NDArray  # (n, 3); to the midpoint of the daughters for a mother
    weights: NDArray  # 0 for a cell that goes nowhere, 1 for a certain match
    dividing: NDArray  # probability


@dataclass(frozen=True)
class Flow:
    """What the neighbours say about each row. The cell itself is left out, so a wrong match cannot
    confirm itself."""

    near: NDArray  # (n, 3), mostly from the nearest neighbours
    wide: NDArray  # (n, 3), from all of them alike
    scatter: NDArray  # how far the neighbours' own moves are from `wide`; NaN without matched neighbours
    dividing: NDArray  # share of the neighbours that divide


def local_flow(cloud: Cloud, base: NDArray, matches: Matches) -> Flow:
    """Correct the displacements `base` by what the neighbours' matches add to theirs."""
    near, wide = np.zeros_like(base), np.zeros_like(base)
    scatter, dividing = np.zeros(len(cloud), np.float32), np.zeros(len(cloud), np.float32)
    extra = matches.moves - base
    _average_neighbours(
        cloud.positions, cloud.neighbours, cloud.spacing, extra, matches.weights, matches.dividing,
        near, wide, scatter, dividing,
    )  # fmt: skip
    return Flow(base + near, base + wide, scatter, dividing)


@kernel
def _average_neighbours(
    positions: NDArray,
    neighbours: NDArray,
    spacing: NDArray,
    moves: NDArray,
    weights: NDArray,
    divides: NDArray,
    near: NDArray,
    wide: NDArray,
    scatter: NDArray,
    dividing: NDArray,
) -> None:
    count = neighbours.shape[1]
    for i in range(len(neighbours)):
        total = 0.0
        for k in range(count):
            j = neighbours[i, k]
            total += weights[j]
            dividing[i] += divides[j] / count
            for axis in range(3):
                wide[i, axis] += weights[j] * moves[j, axis]
        # Totals start above zero: a few doubtful neighbours should move the estimate only part of the way.
        for axis in range(3):
            wide[i, axis] /= total + 1.0
        spread, near_total = 0.0, 0.5
        for k in range(count):
            j = neighbours[i, k]
            apart, off = 0.0, 0.0
            for axis in range(3):
                apart += (positions[j, axis] - positions[i, axis]) ** 2
                off += (moves[j, axis] - wide[i, axis]) ** 2
            spread += weights[j] * np.sqrt(off)
            weight = weights[j] / (0.5 + 0.5 * apart / spacing[i] ** 2) ** 2 / (1.0 + 0.15 * k)
            weight = min(weight, 1.5)
            near_total += weight
            for axis in range(3):
                near[i, axis] += weight * moves[j, axis]
        scatter[i] = spread / total
        for axis in range(3):
            near[i, axis] /= near_total
