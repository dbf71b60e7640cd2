"""The frames behind the time slider: projections of the image, and a dot for each cell."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import box_shape
from bigcell.overlay import grey
from bigcell.report.encoding import as_text, colour_of, jpeg
from bigcell.report.stream import CELL, Cells, Frame, scattered
from bigcell.report.timeline import Timeline
from bigcell.report.voxels import Voxels
from bigcell.store.frames import FrameRecords

# These keep the slider's part of the page under 8 MB.
_EVEN_FRAMES, _DOTS, _DOTS_PER_FRAME, _PICTURE_BYTES = 120, 120_000, 4000, 3_000_000
_LARGEST_PROJECTED = 2**25  # voxels
_BRIGHTER = (255 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8)  # a thumbnail has typical nuclei at 128


@dataclass
class Overview:
    """Takes the frames in order, and keeps those that it shows."""

    frames: list[int]
    dots_per_frame: int
    _dots: dict[int, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, timeline: Timeline, flagged: Iterable[int]) -> Self:
        """Evenly spread frames, and the flagged ones with the frame before each."""
        every = timeline.space.frames
        places = np.linspace(0, len(every) - 1, min(len(every), _EVEN_FRAMES)).round().astype(int)
        frames = {every[place] for place in places} | {u for t in flagged for u in (t - 1, t) if u in every}
        return cls(sorted(frames), min(_DOTS // len(frames), _DOTS_PER_FRAME))

    def add(self, frame: Frame) -> None:
        if frame.t in self.frames:
            # A crowded frame is sampled by track, so that the dots shown stay the same as time passes.
            most = min(self.dots_per_frame, len(frame))
            shown = frame.take(np.argpartition(scattered(frame["track"]), most - 1)[:most])
            self._dots[frame.t] = _describe(shown, len(frame))

    def slides(self, timeline: Timeline, voxels: Voxels, records: FrameRecords) -> list[dict[str, Any]]:
        """The image is projected from the movie where that is cheap, and from each frame's thumbnail otherwise."""
        pictures: dict[int, dict[str, Any]] = {}
        if voxels.labels:
            places = [(t, voxels.box(t, timeline.corners)) for t in self.frames]
            if math.prod(box_shape(places[0][1])) <= _LARGEST_PROJECTED and voxels.affordable(places):
                for number, image in voxels.images(places):
                    views = [grey(np.fmax.reduce(image, axis)) for axis in (0, 1)]
                    pictures[self.frames[number]] = self._pictures(views, voxels.corners(*places[number]))
            for t in self.frames:
                if t not in pictures and (record := records.read(t)).thumbnail.size:
                    size, origin = (np.array(record.facts[f"thumbnail_{name}"]) for name in ("voxel_size", "origin"))
                    ends = np.array([(0, 0, 0), record.thumbnail.shape]) - 0.5
                    corners = voxels.field.geometry.origin(t) + origin + ends * size
                    pictures[t] = self._pictures([_BRIGHTER[record.thumbnail.max(axis)] for axis in (0, 1)], corners)
        nothing = _describe(np.empty(0, CELL), 0)
        return [{"t": t, **self._dots.get(t, nothing), **pictures.get(t, {})} for t in self.frames]

    def _pictures(self, views: list[NDArray[np.uint8]], corners: NDArray[np.float64]) -> dict[str, Any]:
        room = _PICTURE_BYTES // len(self.frames)
        return {"xy": jpeg(views[0], room * 2 // 3), "xz": jpeg(views[1], room // 3), "corners": corners.tolist()}


def _describe(shown: Cells, count: int) -> dict[str, Any]:
    return {
        "count": count,
        "points": as_text(shown["point"].T.astype("<f4")),
        "ids": as_text(shown["id"].astype("<i8")),
        **{name: as_text(colour_of(shown[name])) for name in ("lineage", "track")},
    }
