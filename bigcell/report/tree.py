"""The lineage tree: all of it if it is small. Whenever it grows too large, its smallest lineages are dropped."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.report.stream import Frame, scattered

_MOST_TRACKS = 5000
_TRACK = np.dtype([(name, "i8") for name in ("track", "parent_track", "lineage", "id", "born", "t")])


@dataclass
class Tree:
    """Takes the frames in order. A lineage that is dropped is never taken up again, so those shown are whole."""

    tracks: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _TRACK))  # by number; `t` is the last frame
    cut_at: int | None = None  # the frame in which a single lineage outgrew the page

    def add(self, frame: Frame) -> None:
        known, new = self.tracks["track"], frame["born"] == frame.t
        self.tracks["t"][np.isin(known, frame["track"][~new])] = frame.t
        if self.cut_at is not None or not new.any():
            return
        cells = frame.where(new)
        cells = cells[(cells["gap"] == 0) | np.isin(cells["parent_track"], known)]
        tracks = np.concatenate([self.tracks, cells[list(_TRACK.names or ())].astype(_TRACK)])
        if len(tracks) > _MOST_TRACKS:
            lineages, members, counts = _by_size(tracks)
            kept = max(int(np.searchsorted(counts.cumsum(), _MOST_TRACKS, "right")), 1)
            tracks = tracks[members < kept]
            if len(tracks) > _MOST_TRACKS:
                tracks, self.cut_at = self.tracks[self.tracks["lineage"] == lineages[0]], frame.t
        self.tracks = tracks[tracks["track"].argsort()]

    def drawing(self) -> dict[str, Any]:
        """Each track's place across the page: leaves side by side, mothers midway between their daughters."""
        tracks = self.tracks
        row_of = {track: row for row, track in enumerate(tracks["track"].tolist())}
        mothers = [row_of.get(track, -1) for track in tracks["parent_track"].tolist()]
        daughters = defaultdict(list)
        for row in np.argsort(_by_size(tracks)[1], kind="stable").tolist():
            daughters[mothers[row]].append(row)
        places, leaves, visited, waiting = np.zeros(len(tracks)), 0, [], daughters[-1][::-1]
        while waiting:
            visited.append(row := waiting.pop())
            waiting += daughters[row][::-1]
            if not daughters[row]:
                places[row], leaves = leaves, leaves + 1
        for row in reversed(visited):
            if daughters[row]:
                places[row] = places[daughters[row]].mean()
        return {
            **{name: tracks[name].tolist() for name in ("track", "lineage", "born")},
            "first_cell": list(map(str, tracks["id"].tolist())),
            "last": tracks["t"].tolist(),
            "mother": mothers,
            "place": places.round(3).tolist(),
            "leaves": leaves,
        }


def _by_size(tracks: NDArray[np.void]) -> tuple[NDArray[np.int64], NDArray[np.intp], NDArray[np.intp]]:
    """The lineages from the one with most cells down; each track's rank among them; and their counts of tracks."""
    lineages, members, counts = np.unique(tracks["lineage"], return_inverse=True, return_counts=True)
    cells = np.bincount(members, tracks["t"] - tracks["born"] + 1, len(lineages))
    order = np.lexsort((scattered(lineages), -cells))
    return lineages[order], order.argsort()[members], counts[order]
