"""Which places get a crop: a typical spot early, midway and late; the least certain links; tracks that break."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bigcell.report.crops import CLOSE, WIDE, Crop, draw, reach_of
from bigcell.report.stream import Frame
from bigcell.report.timeline import Timeline
from bigcell.report.voxels import Voxels

_MOST_LINKS, _MOST_BREAKS = 24, 6
_FEWEST = 3  # links are shown, however sure
_SURE = 0.99


@dataclass
class Cases:
    """Takes the frames in order, for the cells around each crop."""

    timeline: Timeline
    voxels: Voxels
    sections: list[list[Crop]] = field(default_factory=list)  # XY and XZ

    def __post_init__(self) -> None:
        timeline = self.timeline
        self._diameter, frames = timeline.diameter, timeline.table.index
        self._typical = {frames[0], frames[len(frames) // 2], frames[-1]} if len(frames) else set()
        unsure = np.clip(np.count_nonzero(timeline.doubtful["confidence"] < _SURE), _FEWEST, _MOST_LINKS)
        self.links = [self._link(cell) for cell in timeline.doubtful[:unsure]]
        self.ends = [self._break(cell, 1) for cell in timeline.lost[:_MOST_BREAKS]]
        self.starts = [self._break(cell, -1)[::-1] for cell in timeline.sprung[:_MOST_BREAKS]]
        while len(longest := max(self.links, self.ends, self.starts, key=len)) > 1 and not self._affordable():
            longest.pop()
        self._by_frame = defaultdict(list)
        for crop in self._crops():
            self._by_frame[crop.t].append(crop)

    def add(self, frame: Frame) -> None:
        if frame.t in self._typical and self.voxels.labels:
            cuts = (0,) if self.voxels.field.flat else (0, 1)
            self.sections.append([self._section(frame.t, frame["point"], cut) for cut in cuts])
            self._by_frame[frame.t] += self.sections[-1]
        for crop in self._by_frame.get(frame.t, ()):
            crop.gather(frame, self._diameter)

    def draw(self) -> None:
        draw(self._crops(), self.voxels, self._diameter)

    def _crops(self) -> list[Crop]:
        return [crop for case in self.links + self.ends + self.starts + self.sections for crop in case]

    def _affordable(self) -> bool:
        return self.voxels.affordable([crop.place(self.voxels) for crop in self._crops()])

    def _section(self, t: int, points: NDArray[np.float64], cut: int) -> Crop:
        """Through a cell near the middle plane, and no further out than cells go."""
        offsets = (points - np.median(points, axis=0)) * np.where(np.arange(3) == cut, 4, 1)
        point = points[np.linalg.norm(offsets, axis=1).argmin()]
        low, high = self.timeline.corners
        reach = np.minimum(reach_of(WIDE, self._diameter, self.voxels, cut) * (0.5, 1, 1), (high - low) / 2)
        return Crop(t, point.clip(low + reach, high - reach), reach, WIDE)

    def _link(self, cell: np.void) -> list[Crop]:
        """Both crops show the same y and x, unless the cell moved too far for that."""
        before, after = cell["parent_point"], cell["point"]
        half_step = np.abs(after - before)[1:].max() / 2
        reach = reach_of(CLOSE, self._diameter, self.voxels)
        shared = half_step + self._diameter / 2 < reach[2]
        centres = [np.r_[end[0], (before + after)[1:] / 2] if shared else end for end in (before, after)]
        return [
            Crop(int(cell["t"] - cell["gap"]), centres[0], reach, CLOSE, int(cell["parent"])),
            Crop(int(cell["t"]), centres[1], reach, CLOSE, int(cell["id"])),
        ]

    def _break(self, cell: np.void, step: int) -> list[Crop]:
        """The cell, and its place in the frame where it is missing."""
        t, point, reach = int(cell["t"]), cell["point"], reach_of(CLOSE, self._diameter, self.voxels)
        return [Crop(t, point, reach, CLOSE, int(cell["id"])), Crop(t + step, point, reach, CLOSE, mark=point)]
