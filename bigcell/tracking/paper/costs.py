"""What each event in the matching graph costs: equations 5, 7 and 8, with the paper's parameters."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

ALPHA, BETA = 0.5, 1.2
RHO = 10  # times the cost of disappearing


def link_costs(estimate: NDArray, positions: NDArray) -> NDArray:
    """Equation 5, from a track's estimated position to each candidate."""
    return np.linalg.norm(estimate - positions, axis=-1)


def gamma(volume: float, dimensions: int) -> float:
    """Daughters lie closer together than this."""
    return float(2 * (np.cbrt(volume) if dimensions == 3 else np.sqrt(volume)))


def split_condition(volume: float, positions: NDArray, volumes: NDArray, dimensions: int) -> NDArray[np.bool_]:
    """Equation 8, for a track of this last `volume`, and pairs with (n, 2, 3) `positions` and (n, 2) `volumes`."""
    alike = volumes.min(axis=1) / volumes.max(axis=1) > ALPHA
    small = volumes.sum(axis=1) / volume < BETA
    return alike & small & (link_costs(positions[:, 0], positions[:, 1]) < gamma(volume, dimensions))


def split_costs(estimate: NDArray, positions: NDArray, condition: NDArray, disappearance: float) -> NDArray:
    """Equation 7, for pairs with (n, 2, 3) `positions`."""
    return np.where(condition, link_costs(estimate, positions.mean(axis=1)), RHO * disappearance)


def track_events(
    estimate: NDArray, volume: float, positions: NDArray, volumes: NDArray, dimensions: int, disappearance: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """One track's links and splits as (n, 2) rows of its candidates, with -1 second for a link, and their costs.

    Appearing is free, so no optimum holds an event that costs more than disappearing. Those are left out, and with
    them every pair that fails equation 8.
    """
    small = np.flatnonzero(volumes * (1 + ALPHA) <= BETA * volume)
    pairs = small[cKDTree(positions[small]).query_pairs(gamma(volume, dimensions), output_type="ndarray")]
    condition = split_condition(volume, positions[pairs], volumes[pairs], dimensions)
    links = np.column_stack([np.arange(len(volumes)), np.full(len(volumes), -1)])
    costs = np.r_[link_costs(estimate, positions), split_costs(estimate, positions[pairs], condition, disappearance)]
    worthwhile = costs <= disappearance
    return np.concatenate([links, pairs])[worthwhile], costs[worthwhile]
