"""From the last pass's outcomes to what the caller gets: ids, track numbers and its own order of rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.frames import LONGEST_LINK, Links
from bigcell.tracking.passes import Outcome


@dataclass
class TrackNamer:
    """Takes the outcomes of one movie, in order."""

    waiting: list[Outcome] = field(default_factory=list)
    _recent: list[tuple[int, NDArray, NDArray]] = field(default_factory=list)  # first serial, ids, tracks
    _named: int = 0

    def links(self, outcome: Outcome, following: list[Outcome]) -> Links:
        """An only child starts a new track too if her sister turns up in the `following` outcomes."""
        cloud, arrivals, rejected = outcome.step.cloud, outcome.arrivals, outcome.rejected
        if cloud is None or arrivals is None or rejected is None:
            none = np.zeros(0, np.int64)
            return Links(outcome.step.t, none, none, none.astype(np.float32), none.astype(bool), 0.0)
        parents, tracks = np.full(len(cloud), -1, np.int64), np.zeros(len(cloud), np.int64)
        late = [o.arrivals.parents[o.arrivals.parents < cloud.first] for o in following if o.arrivals]
        for first, ids, earlier_tracks in self._recent:
            children = np.flatnonzero((arrivals.parents >= first) & (arrivals.parents < first + len(ids)))
            row = arrivals.parents[children] - first
            parents[children] = ids[row]
            earlier_tracks[row[np.isin(arrivals.parents[children], late)]] = 0
            if cloud.rules:
                earlier_tracks[row[np.isin(ids[row], cloud.rules.waiting)]] = 0
            tracks[children] = earlier_tracks[row] * (np.bincount(row)[row] == 1)
        back = np.empty_like(cloud.order)
        back[cloud.order] = np.arange(len(cloud))
        new = back[((tracks == 0) & ~rejected)[back]]
        tracks[new] = self._named + 1 + np.arange(len(new))
        self._named += len(new)
        self._recent = [*self._recent, (cloud.first, cloud.ids, tracks)][-LONGEST_LINK:]
        confidence = np.where(parents == -1, np.float32(np.nan), arrivals.certainty)
        return Links(cloud.t, parents[back], tracks[back], confidence[back], rejected[back], outcome.optimality_gap)
