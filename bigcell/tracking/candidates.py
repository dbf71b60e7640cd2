"""Where each track is expected in the next frame, and the events that could explain that frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from bigcell.kernels import kernel
from bigcell.tracking.cloud import Cloud, nearest_rows
from bigcell.tracking.flow import Flow, Matches, local_flow
from bigcell.tracking.frames import LONGEST_LINK
from bigcell.tracking.history import Habits, Tracks, blend, or_zero
from bigcell.tracking.motion import CANDIDATES, Motion
from bigcell.tracking.vectors import length, rows

DAUGHTERS = 6  # a mother's daughters are among this many of her nearest candidates


@dataclass(frozen=True)
class Forecast:
    """For each row of the tracks."""

    flow: Flow
    typical: NDArray  # the distance by which such a forecast usually misses
    candidates: NDArray  # (n, up to CANDIDATES) rows of the next frame


@dataclass(frozen=True)
class Events:
    """Columns are events, in this order: each track ends, each detection appears, links, divisions."""

    source: NDArray  # of each link, a row of the tracks, in rising order
    target: NDArray  # of each link, a row of the frame
    residual: NDArray  # of each link, (n, 3) displacement less the flow
    first: NDArray  # of each division, its two links
    second: NDArray
    cover: csr_array  # which tracks, then which detections, each event uses; each must be used once

    def split(self, values: NDArray, tracks: int) -> list[NDArray]:
        """One value per event as those of ends, appearances, links and divisions."""
        nodes = self.cover.shape[0]
        divisions = nodes + len(self.source)
        return [values[:tracks], values[tracks:nodes], values[nodes:divisions], values[divisions:]]


def forecast(tracks: Tracks, motion: Motion, matches: Matches, cloud: Cloud, habits: Habits) -> Forecast:
    before = motion.before
    flow, candidates = local_flow(before, motion.base, matches), motion.candidates
    misses = length(matches.moves - flow.near) / before.spacing
    typical = blend(habits.residual, misses[matches.weights > 0.2], 0.004) * tracks.spacing
    if len(tracks) > len(before):
        # A lost track goes with the nearest cell, if there is one close by.
        lost = tracks.positions[len(before) :]
        distances, hosts = before.tree.query(lost)
        close = (distances < 3 * tracks.spacing[len(before) :])[:, None]
        near, wide = rows(flow.near, hosts) * close, rows(flow.wide, hosts) * close
        flow = Flow(
            np.concatenate([flow.near, near]),
            np.concatenate([flow.wide, wide]),
            np.concatenate([flow.scatter, flow.scatter[hosts]]),
            np.concatenate([flow.dividing, flow.dividing[hosts]]),
        )
        candidates = np.concatenate([candidates, nearest_rows(cloud.tree, lost + near, CANDIDATES)[1]])
    return Forecast(flow, 0.7 * typical + 0.3 * np.maximum(or_zero(flow.scatter), 0.5 * typical), candidates)


def list_events(
    tracks: Tracks, expected: Forecast, cloud: Cloud, max_distance: float | None, given: NDArray | None = None
) -> Events:
    """`given` holds, for each row of the frame, a row of the tracks that is a candidate however far it is, or -1."""
    typical, predicted = expected.typical, tracks.positions + expected.flow.near
    slack = np.minimum(0.3 * tracks.spacing + 3.5 * typical, 12 * typical + 0.15 * tracks.spacing)
    reach = 2.5 * tracks.spacing + 6 * typical if max_distance is None else np.full_like(typical, max_distance)
    # A supposed sister must show in the very next frame, which is as long as the naming of tracks waits for her.
    reach[tracks.rejected | (cloud.t - tracks.t > np.where(tracks.supposed, 2, LONGEST_LINK))] = -1
    kept, distances = expected.candidates.copy(), np.empty(expected.candidates.shape, np.float32)
    _shortlist(predicted, cloud.positions, slack, reach, kept, distances, np.full(len(cloud), np.inf))
    if given is not None:
        kept = _with_given(kept, given)
    source, target = np.nonzero(kept >= 0)[0], kept[kept >= 0]
    residual = (rows(cloud.positions, target) - rows(predicted, source)).astype(np.float32)

    first, second = _pairs_of_links(source, len(tracks))
    middle = length(rows(residual, first) + rows(residual, second)) / 2
    plausible = middle <= (0.55 * tracks.spacing + 3 * typical)[source[first]]
    plausible &= ~tracks.supposed[source[first]]
    if given is not None:
        plausible |= (given[target[first]] == source[first]) & (given[target[second]] == source[first])
    first, second = first[plausible], second[plausible]
    cover = _cover(len(tracks), len(cloud), source, target, first, second)
    return Events(source, target, residual, first, second, cover)


@kernel
def _shortlist(
    predicted: NDArray,
    positions: NDArray,
    slack: NDArray,
    reach: NDArray,
    candidates: NDArray,
    distances: NDArray,
    closest: NDArray,
) -> None:
    """Sort each track's candidates by distance, and strike out with -1 those beyond its reach, or more than
    its slack further than the best that both the track and the detection have."""
    for i in range(len(candidates)):
        for k in range(candidates.shape[1]):
            j, squared = candidates[i, k], 0.0
            for axis in range(3):
                squared += (positions[j, axis] - predicted[i, axis]) ** 2
            distance = np.sqrt(squared)
            if distance <= reach[i]:
                closest[j] = min(closest[j], distance)
            place = k
            while place > 0 and distances[i, place - 1] > distance:
                candidates[i, place], distances[i, place] = candidates[i, place - 1], distances[i, place - 1]
                place -= 1
            candidates[i, place], distances[i, place] = j, distance
    for i in range(len(candidates)):
        for k in range(candidates.shape[1]):
            if distances[i, k] > min(max(distances[i, 0], closest[candidates[i, k]]) + slack[i], reach[i]):
                candidates[i, k] = -1


def _with_given(candidates: NDArray, given: NDArray) -> NDArray:
    """Adds the given children that are missing. A mother that is given two keeps no other candidate."""
    children = np.flatnonzero(given >= 0)
    candidates = np.pad(candidates, [(0, 0), (0, 2)], constant_values=-1)
    others = np.where(candidates >= 0, given[candidates], -1) != np.arange(len(candidates))[:, None]
    candidates[others & (np.bincount(given[children], minlength=len(candidates)) > 1)[:, None]] = -1
    for child in children[(candidates[given[children]] != children[:, None]).all(axis=1)]:
        row = candidates[given[child]]
        row[-2 if row[-2] < 0 else -1] = child
    return candidates


def _pairs_of_links(source: NDArray, tracks: int) -> tuple[NDArray, NDArray]:
    counts = np.bincount(source, minlength=tracks)
    starts = np.cumsum(counts) - counts
    later, earlier = np.tril_indices(DAUGHTERS, -1)
    counts = np.minimum(counts, DAUGHTERS)
    pairs = counts * (counts - 1) // 2
    which = np.arange(pairs.sum()) - np.repeat(np.cumsum(pairs) - pairs, pairs)
    starts = np.repeat(starts, pairs)
    return starts + earlier[which], starts + later[which]


def _cover(tracks: int, cells: int, source: NDArray, target: NDArray, first: NDArray, second: NDArray) -> csr_array:
    nodes, target = tracks + cells, tracks + target
    members = [
        np.arange(nodes),
        np.column_stack([source, target]).ravel(),
        np.column_stack([source[first], target[first], target[second]]).ravel(),
    ]
    indices = np.concatenate(members, dtype=np.int32)
    ends = np.cumsum(np.repeat([0, 1, 2, 3], [1, nodes, len(source), len(first)]), dtype=np.int32)
    return csc_array((np.ones(len(indices), np.int8), indices, ends), shape=(nodes, len(ends) - 1)).tocsr()
