"""The cheapest set of events that uses every track and every detection exactly once.

Minimise `costs @ x` over 0/1 vectors with `cover @ x == 1`. Give each row a price, and take the events that
cost less than the prices of their rows: that satisfies nearly every row, and its value is a lower bound
whatever the prices. The rows that it does not satisfy become real constraints, which fall into small
components, and are solved exactly. When the answer satisfies every row it is optimal; until then the rows
that it breaks join the constraints.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bigcell.kernels import kernel
from bigcell.tracking.components import solve_components, solve_flow

PRICE_SWEEPS = 30
ROUNDS = 12
LARGEST_PROGRAM = 3000  # rows of one linear or integer program


def solve(
    cover: csr_array, costs: NDArray, tracks: int, *, rounds: int = ROUNDS, largest: int = LARGEST_PROGRAM
) -> tuple[NDArray, int]:
    """Which events to take, and how far their cost can be above the optimum.

    Rows of `cover` are `tracks` tracks, then detections. Column r uses row r alone; each of the others uses
    one track and one or two detections. `costs` are integers. `rounds` and `largest` limit the work.
    """
    reduced = costs.astype(np.int64)
    priced = _set_prices(cover.indptr, cover.indices, reduced, PRICE_SWEEPS)
    is_track = np.arange(cover.shape[0]) < tracks
    taken = reduced < 0
    bound = priced + int(reduced[taken].sum())
    binding = np.zeros(cover.shape[0], bool)
    for remaining in range(rounds, -1, -1):
        broken = _uses(cover, taken) != 1
        if not broken.any() or not remaining:
            break
        # Rows a cheap event away would be the next to break; taking them now saves rounds.
        margin = 0 if remaining == rounds else 100 << (rounds - remaining)
        binding |= broken | (_uses(cover, _touching(cover, broken) & (reduced <= margin)) > 0)
        part, columns = _restrict(cover, binding)
        taken[columns], gap = solve_components(part, reduced[columns], is_track[binding], largest)
        bound = max(bound, priced + int(reduced[taken].sum()) - gap)
        if gap:
            break
    if (_uses(cover, taken) != 1).any() or priced + reduced[taken].sum() > bound:
        taken = _patch_up(cover, reduced, is_track, taken, binding, largest)
    return taken, priced + int(reduced[taken].sum()) - bound


def _patch_up(
    cover: csr_array, costs: NDArray, is_track: NDArray, taken: NDArray, doubtful: NDArray, largest: int
) -> NDArray:
    """A valid answer near `taken`: match what is in conflict, then solve overlapping tiles again in turn."""
    broken = _uses(cover, taken) != 1
    taken = taken & ~_touching(cover, broken)
    free = _uses(cover, taken) == 0
    part, columns = _restrict(cover, free, ~_touching(cover, ~free) & (np.bincount(cover.indices) < 3))
    taken[columns] = solve_flow(part, costs[columns], is_track[free])

    region = np.flatnonzero(_uses(cover, taken & _touching(cover, doubtful | free)))
    inside = np.zeros(len(is_track), bool)
    inside[region] = True
    local, events = _restrict(cover, inside, ~_touching(cover, ~inside))
    by_column, sizes, chosen = local.tocsc(), np.bincount(local.indices), taken[events]
    order = reverse_cuthill_mckee((local @ local.T).tocsr(), symmetric_mode=True)
    width = max(largest // 3, 2)  # with its partners, a tile then has at most `largest` rows
    for start in range(0, len(order), max(width * 3 // 4, 1)):
        near = local[order[start : start + width]].indices
        current = np.unique(near[chosen[near]])
        tile = np.unique(by_column[:, current].indices)
        near, counts = np.unique(local[tile].indices, return_counts=True)
        within = near[counts == sizes[near]]
        tile_costs = costs[events[within]]
        part = by_column[:, within].tocsr()[tile]
        better, _ = solve_components(part, tile_costs, is_track[region[tile]], len(tile))
        if tile_costs[better].sum() < tile_costs[chosen[within]].sum():
            chosen[within] = better
    taken[events] = chosen
    return taken


def _uses(cover: csr_array, events: NDArray) -> NDArray:
    """How many of the marked events use each row."""
    return cover @ events.astype(np.int32)


def _touching(cover: csr_array, marked_rows: NDArray) -> NDArray:
    touching = np.zeros(cover.shape[1], bool)
    touching[cover.indices[np.repeat(marked_rows, np.diff(cover.indptr))]] = True
    return touching


def _restrict(cover: csr_array, kept: NDArray, allowed: NDArray | None = None) -> tuple[csr_array, NDArray]:
    """The `kept` rows with the `allowed` columns that use them, and those columns' numbers."""
    touching = _touching(cover, kept)
    columns = np.flatnonzero(touching if allowed is None else touching & allowed)
    return cover[np.flatnonzero(kept)][:, columns], columns


@kernel
def _set_prices(starts: NDArray, events: NDArray, reduced: NDArray, sweeps: int) -> int:
    """Price each row in turn midway between its two cheapest events. Lowers `reduced`; returns the total."""
    total = 0
    for _ in range(sweeps):
        for row in range(len(starts) - 1):
            lowest = second = 1 << 60
            for k in range(starts[row], starts[row + 1]):
                cost = reduced[events[k]]
                second = min(second, max(lowest, cost))
                lowest = min(lowest, cost)
            price = lowest + 1 if second == 1 << 60 else (lowest + second + 1) >> 1
            total += price
            for k in range(starts[row], starts[row + 1]):
                reduced[events[k]] -= price
    return total
