"""A few numbers for each frame, and the places most in need of a look."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.report.field import Field
from bigcell.report.stream import CELL, Cells, Frame

_MOST_LINKS, _MOST_BREAKS = 200, 100
_TIME_BINS, _DEPTH_BINS, _MOST_POINTS = 100, 20, 2000
_COUNTS = ("cells", "divisions", "founders", "tracks", "ends", "starts")
_MEASURES = ("size_low", "size", "size_high", "step_low", "step", "step_high", "drift")


@dataclass
class Timeline:
    """Takes the frames in order."""

    space: Field
    doubtful: Cells = field(default_factory=lambda: np.empty(0, CELL))  # the least certain first
    lost: Cells = field(default_factory=lambda: np.empty(0, CELL))  # the last cells of the longest tracks that end
    sprung: Cells = field(default_factory=lambda: np.empty(0, CELL))  # cells from nowhere, lasting ones first
    _rows: list[tuple[Any, ...]] = field(default_factory=list)
    _corners: NDArray[np.float64] = field(default_factory=lambda: np.full((2, 3), np.nan))

    def __post_init__(self) -> None:
        self._bin = math.ceil(len(self.space.frames) / _TIME_BINS)
        self._breaks = np.zeros((_DEPTH_BINS, math.ceil(len(self.space.frames) / self._bin)), np.int64)

    def add(self, frame: Frame) -> None:
        t, space = frame.t, self.space
        linked, points = frame["gap"] > 0, frame["point"].T.copy()
        steps = (points - frame["parent_point"].T).compress(linked, axis=1) / frame["gap"][linked]
        drift = np.linalg.norm([_quartiles(along)[1] for along in steps]) if steps.shape[1] >= 3 else np.nan
        loose = frame.where((frame["children"] == 0) & (t < space.frames[-1])), frame.where(~linked & bool(self._rows))
        ends, starts = (part[space.inside(t, part)] if len(part) else part for part in loose)
        counts = len(frame), *map(np.count_nonzero, (frame["children"] > 1, ~linked, frame["born"] == t))
        sizes = space.sizes(frame["volume"])
        spreads = (_quartiles(values) for values in (sizes[~np.isnan(sizes)], np.linalg.norm(steps, axis=0)))
        self._rows.append((t, *counts, len(ends), len(starts), *np.concatenate(list(spreads)).tolist(), float(drift)))

        self._corners = np.array([np.fmin(self._corners[0], points.min(1)), np.fmax(self._corners[1], points.max(1))])
        if len(ends) or len(starts):
            self._add_breaks(t, ends, starts)
        worst = self.doubtful["confidence"][-1] if len(self.doubtful) == _MOST_LINKS else 1
        if (unsure := linked & (frame["confidence"] < worst)).any():
            links = np.concatenate([self.doubtful, frame.where(unsure)])
            self.doubtful = links[np.argsort(links["confidence"], kind="stable")[:_MOST_LINKS]]

    def _add_breaks(self, t: int, ends: Cells, starts: Cells) -> None:
        space, axis = self.space, int(self.space.flat)
        depths = (np.r_[ends["point"], starts["point"]] - space.geometry.origin(t) - space.corners[0])[:, axis]
        rows = (depths / (space.extent[axis] or 1) * _DEPTH_BINS).astype(int).clip(0, _DEPTH_BINS - 1)
        self._breaks[:, (t - space.frames.start) // self._bin] += np.bincount(rows, minlength=_DEPTH_BINS)
        ends, starts = np.concatenate([self.lost, ends]), np.concatenate([self.sprung, starts])
        self.lost = ends[np.argsort(ends["born"] - ends["t"], kind="stable")[:_MOST_BREAKS]]
        self.sprung = starts[np.argsort(starts["children"] == 0, kind="stable")[:_MOST_BREAKS]]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each frame that has cells. Divisions and ends count in the last frame of their track."""
        table = pd.DataFrame(self._rows, columns=["t", *_COUNTS, *_MEASURES], dtype=np.float64)
        return table.astype(dict.fromkeys(("t", *_COUNTS), np.int64)).set_index("t")

    @property
    def blanks(self) -> list[range]:
        """The runs of frames without cells."""
        bounds = np.r_[self.space.frames.start - 1, self.table.index, self.space.frames.stop]
        return [range(bounds[i] + 1, bounds[i + 1]) for i in np.flatnonzero(np.diff(bounds) > 1)]

    @property
    def diameter(self) -> float:
        """Of a typical cell. For bare points, half their spacing."""
        if self.table["size"].notna().any() and self.table["size"].median() > 0:
            return float(self.space.diameters(self.table["size"].median()))
        sides = self.space.extent[self.space.extent > 0]
        count = self.table["cells"].median() if len(self.table) else 1
        return float((sides.prod() / count) ** (1 / max(len(sides), 1)) / 2)

    @property
    def corners(self) -> NDArray[np.float64]:
        """Of the box around all cells, with room for their bodies; the whole field if there are none."""
        if not self._rows:
            return self.space.corners + self.space.geometry.origin(self.space.frames.start)
        return self._corners + np.array([[-1.5], [1.5]]) * self.diameter

    def charts(self) -> dict[str, Any]:
        """For the page. In a long movie, each point is the mean of several frames."""
        edges = [t for blank in self.blanks for t in (blank[0], blank[-1])]
        table = self.table.reindex(self.table.index.union(sorted(set(edges)))).fillna(dict.fromkeys(_COUNTS, 0))
        table = table.reset_index(names="t")
        table = table.groupby(table.index // math.ceil(len(table) / _MOST_POINTS)).mean()
        space, axis = self.space, int(self.space.flat)
        top = space.corners[0, axis] + space.geometry.origin(space.frames.start)[axis]
        return {
            **{name: [None if math.isnan(v) else float(f"{v:.9g}") for v in table[name]] for name in table},
            "breaks": self._breaks.tolist(),
            "break_frames": [space.frames.start, self._bin],
            "break_depths": [top, (space.extent[axis] or 1) / _DEPTH_BINS],
        }


def _quartiles(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Many times quicker than `np.quantile` on the few cells of a small frame."""
    if not len(values):
        return np.full(3, np.nan)
    return np.sort(values)[np.rint(np.array([0.25, 0.5, 0.75]) * (len(values) - 1)).astype(int)]
