"""Steps with too many tracks for one program, whose time grows faster than their square."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.paper.matching import UNIT, Events, match

MOST_TRACKS = 1500
_ROUNDS = 3
_CUTS = (0.5, 0.35, 0.6)  # where each pass cuts, so that its tiles straddle the seams of the others


def match_in_tiles(
    events: list[Events], positions: NDArray, objects: int, disappearance: float
) -> tuple[NDArray[np.int64], float]:
    """As `match`. Each tile in turn is matched anew to the objects that the other tiles' tracks leave free."""
    if len(events) <= MOST_TRACKS:
        return match(events, objects, disappearance)
    followed, lost = np.full(objects, -1), round(disappearance * UNIT)
    least = np.array([own[:, 2].min(initial=lost) for own in events], np.int64)
    # First come the tracks with the cheapest events, so that no tile takes what is plainly another's.
    for track in np.argsort(least, kind="stable"):
        for best in events[track][events[track][:, 2] == least[track]][:1, :2]:
            if (followed[best[best >= 0]] == -1).all():
                followed[best[best >= 0]] = track
    for cut in _CUTS:
        for tile in _tiles(np.arange(len(events)), positions, cut):
            followed[np.isin(followed, tile)] = -1
            free = np.r_[followed == -1, True]
            possible = [own[free[own[:, 0]] & free[own[:, 1]]] for own in map(events.__getitem__, tile)]
            chosen, _ = match(possible, objects, disappearance, _ROUNDS)
            followed[chosen >= 0] = tile[chosen[chosen >= 0]]
    return followed, (total_cost(events, followed, lost) - int(least.sum())) / UNIT


def total_cost(events: list[Events], followed: NDArray, lost: int) -> int:
    total, counts = 0, np.bincount(followed[followed >= 0], minlength=len(events))
    for track, own in enumerate(events):
        taken = (followed[own[:, 0]] == track) & (
            (own[:, 1] == -1) if counts[track] == 1 else (own[:, 1] >= 0) & (followed[own[:, 1]] == track)
        )
        total += int(own[taken, 2].min(initial=lost))
    return total


def _tiles(tracks: NDArray, positions: NDArray, cut: float) -> Iterator[NDArray]:
    if len(tracks) <= MOST_TRACKS:
        yield tracks
        return
    along = positions[tracks, np.ptp(positions[tracks], axis=0).argmax()]
    for part in np.split(tracks[np.argsort(along, kind="stable")], [int(cut * len(tracks))]):
        yield from _tiles(part, positions, cut)
