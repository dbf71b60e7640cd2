"""One step's coupled minimum-cost flow, as an exact cover.

A unit of flow from a track ends in one object, in two through a split node, or in the disappearance node; the
appearance node feeds every other object for nothing. So a flow is a set of events that uses each track and each object
once. A region holds hundreds of objects, nearly all hopeless, so the linear program starts with each track's cheapest
events and takes in others only where its prices show that they could help.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, hstack

from bigcell.tracking.components import relax
from bigcell.tracking.solve import solve

UNIT = 1000  # costs are whole thousandths of a voxel
_AT_ONCE = 16  # events that a track gains in a round
_TOLERANCE = 1e-4

Events = NDArray[np.int32]  # one track's, as rows of: an object, a second or -1, and the cost


def as_events(objects: NDArray, costs: NDArray) -> Events:
    return np.column_stack([objects, np.rint(costs * UNIT)]).astype(np.int32)


def match(
    events: list[Events], objects: int, disappearance: float, rounds: float = np.inf
) -> tuple[NDArray[np.int64], float]:
    """The track that each object follows or -1, and how far the cost can be above the optimum, in voxels.

    Most rounds only prove what the first few found. If `rounds` cuts them short, the second number means nothing.
    """
    followed = np.full(objects, -1)
    if not any(map(len, events)):
        return followed, 0.0
    program = _Program(events, objects, round(disappearance * UNIT))
    prices, values = np.r_[np.full(len(events), np.inf), np.zeros(objects)], None
    while rounds and program.admit(prices, -_TOLERANCE, _AT_ONCE):
        rounds -= 1
        cover, costs = program.matrices()
        values, prices = relax(cover, costs)
    assert values is not None
    taken, gap = values > 0.5, 0
    if np.abs(values - taken).max() > _TOLERANCE:
        taken, gap = solve(cover, costs, len(events))
        # An answer costs the sum of all prices, plus what each of its events costs beyond its own rows' prices.
        slack = costs[taken].sum() - prices.sum()
        if gap:
            gap = int(slack + _TOLERANCE)
        elif program.admit(prices, slack, None):
            cover, costs = program.matrices()
            taken, gap = solve(cover, costs, len(events))
    tracks, chosen = (part[taken[cover.shape[0] :]] for part in program.admitted())
    for daughter in chosen[:, :2].T:
        followed[daughter[daughter >= 0]] = tracks[daughter >= 0]
    return followed, gap / UNIT


class _Program:
    """Rows are tracks, then objects. Columns are each row alone, then the events admitted so far."""

    def __init__(self, events: list[Events], objects: int, disappearance: int) -> None:
        self._events, self._admitted = events, [np.zeros(len(own), bool) for own in events]
        self._alone = np.r_[np.full(len(events), disappearance), np.zeros(objects, np.int64)]

    def admit(self, prices: NDArray, below: float, most: int | None) -> bool:
        """For each track, the `most` best of the events whose cost less their rows' prices is below this."""
        of_objects, grew = np.r_[prices[len(self._events) :], 0], False
        for own, admitted, price in zip(self._events, self._admitted, prices, strict=False):
            costs = own[:, 2] - of_objects[own[:, 0]] - of_objects[own[:, 1]]
            new = np.flatnonzero((costs < price + below) & ~admitted)
            if len(new):
                admitted[new[np.argsort(costs[new], kind="stable")[:most]]] = grew = True
        return grew

    def admitted(self) -> tuple[NDArray[np.int64], Events]:
        """With the track of each."""
        parts = [own[admitted] for own, admitted in zip(self._events, self._admitted, strict=True)]
        return np.repeat(np.arange(len(parts)), list(map(len, parts))), np.concatenate(parts)

    def matrices(self) -> tuple[csr_array, NDArray[np.int64]]:
        (tracks, events), count = self.admitted(), len(self._alone)
        which, side = np.nonzero(events[:, :2] >= 0)
        rows, columns = np.r_[tracks, len(self._events) + events[which, side]], np.r_[np.arange(len(events)), which]
        uses = csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=(count, len(events)))
        return hstack([eye_array(count, dtype=np.int32), uses], format="csr"), np.r_[self._alone, events[:, 2]]
