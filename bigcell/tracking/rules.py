"""Holds a step to what the user has decided, by taking away the events that would go against it."""

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.candidates import Events
from bigcell.tracking.cloud import Cloud
from bigcell.tracking.frames import Rules
from bigcell.tracking.history import Tracks


def given_parents(rules: Rules, tracks: Tracks, cloud: Cloud) -> NDArray:
    """For each row of the frame, the row of the tracks that it must come from, or -1."""
    parents = np.full(len(cloud), -1)
    i, j = _rows_of_pairs(rules.links, tracks, cloud)
    parents[j] = i
    return parents


def obey(rules: Rules, scores: NDArray, events: Events, tracks: Tracks, cloud: Cloud) -> NDArray:
    """The scores, with minus infinity for what is ruled out.

    A track takes all the children that it is given, and may find another unless one is due in a later frame.
    """
    parents, source, target = given_parents(rules, tracks, cloud), events.source, events.target
    due, waiting = np.bincount(parents[parents >= 0], minlength=len(tracks)), np.isin(tracks.ids, rules.waiting)
    given = (parents[target] == source).astype(int)
    i, j = _rows_of_pairs(rules.barred, tracks, cloud)
    free = (parents < 0) & ~np.isin(cloud.ids, rules.parentless)
    usable = free[target] & ~waiting[source] & ~np.isin(source * len(cloud) + target, i * len(cloud) + j) | (given > 0)
    first, second = events.first, events.second
    allowed = [
        due == 0,
        parents < 0,
        usable & (given == due[source]),
        usable[first] & usable[second] & (given[first] + given[second] == due[source[first]]),
    ]
    scores = np.where(np.concatenate(allowed), scores, -np.inf)

    # However little the model thinks of a given link, its events keep their order and stay clear of the score limit.
    joining, owner = scores[len(tracks) + len(cloud) :], np.concatenate([source, source[first]])
    best = np.full(len(tracks), -np.inf, scores.dtype)
    np.maximum.at(best, owner, joining)
    joining -= np.where(due > 0, best, 0)[owner]
    return scores


def _rows_of_pairs(pairs: NDArray, tracks: Tracks, cloud: Cloud) -> tuple[NDArray, NDArray]:
    """Leaves out the pairs whose parent is no longer among the tracks."""
    i, j = _rows(tracks.ids, pairs[:, 0]), _rows(cloud.ids, pairs[:, 1])
    return i[(i >= 0) & (j >= 0)], j[(i >= 0) & (j >= 0)]


def _rows(ids: NDArray, wanted: NDArray) -> NDArray:
    found = np.flatnonzero(np.isin(ids, wanted))
    row_of = dict(zip(ids[found].tolist(), found.tolist(), strict=True))
    return np.array([row_of.get(i, -1) for i in wanted.tolist()], np.int64)
