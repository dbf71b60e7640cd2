"""The stream from found cells to tracked rows, with all that it remembers in one place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.curation.corrections import MISSED, Corrections
from bigcell.curation.curator import Curator, CuratorMemory
from bigcell.curation.matching import unmerged
from bigcell.movie.movie import Movie
from bigcell.pipeline.tables import FrameCells, Frames, SegmentedFrames, unlinked
from bigcell.repair.mend import Frame, Mender, MenderMemory
from bigcell.settings import Settings
from bigcell.store.cells import FIRST_MISSED_ID, Columns
from bigcell.store.patches import Patches
from bigcell.tracking.cloud import Cloud
from bigcell.tracking.flow import Matches
from bigcell.tracking.frames import LONGEST_LINK, Detections, Links, Rules, Thumbnail
from bigcell.tracking.hindsight import with_following
from bigcell.tracking.history import Arrivals, Habits, Tracks
from bigcell.tracking.lineage import TrackerMemory, link_frames
from bigcell.tracking.motion import Motion, MotionMemory, Step
from bigcell.tracking.naming import TrackNamer
from bigcell.tracking.passes import Outcome, PassMemory


@dataclass
class Memory:
    """Whenever the stream asks for a frame, this is all that it knows."""

    curator: CuratorMemory
    tracker: TrackerMemory = field(default_factory=TrackerMemory)
    mender: MenderMemory = field(default_factory=MenderMemory)
    before_tracker: list[FrameCells] = field(default_factory=list)
    in_tracker: list[tuple[Columns, NDArray[np.bool_]]] = field(default_factory=list)  # with the rows that it was given
    last_id: int = 0
    steps_not_proven_optimal: int = 0
    largest_optimality_gap: float = 0.0


# What a checkpoint may hold.
REMEMBERED = (
    *(Memory, CuratorMemory, MenderMemory, FrameCells, TrackerMemory, MotionMemory, PassMemory, TrackNamer),
    *(Outcome, Step, Motion, Cloud, Matches, Arrivals, Habits, Tracks, Rules, Thumbnail),
)


class LearnedTracker:
    """The default: learned costs, the user's corrections, and mended labels."""

    remembered = REMEMBERED

    def __init__(
        self, settings: Settings, corrections: Corrections, frames: Frames, patches: Patches | None, movie: Movie | None
    ) -> None:
        self._settings, self._corrections, self._frames = settings, corrections, frames
        self._patches, self._movie = patches, movie
        # Another tool's labels are the user's to keep as they are.
        self.mends = isinstance(frames, SegmentedFrames) and settings.hindsight and not frames.imported

    def start(self) -> Memory:
        return Memory(CuratorMemory.of(len(self._corrections)))

    def rows(self, found: Iterable[FrameCells], memory: Memory) -> Iterator[Frame]:
        frames, curator = self._frames, self._curator(memory)
        stream = tracked_rows(found, curator, self._settings, memory)
        if self.mends and self._patches and isinstance(frames, SegmentedFrames):
            return Mender(self._patches, frames.ruler, self._movie, curator, memory.mender).mend(stream)
        return stream

    def summary(self, memory: Memory) -> dict[str, Any]:
        return {
            "corrections": {"kept": len(self._corrections), "unused": self._curator(memory).unused()},
            **({"mended": {"joined": memory.mender.joined, "split": memory.mender.split}} if self.mends else {}),
        }

    def _curator(self, memory: Memory) -> Curator:
        ids = _missed_ids(self._corrections, self._frames)
        return Curator(self._corrections, self._frames.thickness, ids, memory.curator)


def tracked_rows(frames: Iterable[FrameCells], curator: Curator, settings: Settings, memory: Memory) -> Iterator[Frame]:
    def with_missed(frame: FrameCells) -> FrameCells:
        return replace(frame, rows=curator.take(frame.t, frame.rows, frame.field))

    def detections(frame: FrameCells, following: list[FrameCells]) -> Detections:
        rows, brightness = frame.rows, frame.brightness
        cells = ~np.isin(rows["id"], curator.not_cells(frame.t))
        memory.in_tracker.append((rows, cells))
        if brightness is not None:
            brightness = np.pad(brightness, (0, len(cells) - len(brightness)), constant_values=np.nan)[cells]
        positions, volumes = unmerged(rows, curator.thickness)
        found = rows["id"][cells], positions[cells], volumes[cells], brightness
        return Detections(frame.t, *found, frame.thumbnail, frame.field, curator.rules(frame.t))

    def linked(links: Links) -> Frame:
        rows, cells = memory.in_tracker.pop(0)
        memory.steps_not_proven_optimal += bool(links.optimality_gap)
        memory.largest_optimality_gap = max(memory.largest_optimality_gap, links.optimality_gap)
        columns = unlinked(len(cells), True)
        found = links.parents, links.tracks, links.confidence, links.rejected
        for column, values in zip(columns.values(), found, strict=True):
            column[cells] = values
        return links.t, rows | columns

    # A correction counts only if both its cells are found, and the second may lie some frames ahead.
    ahead = LONGEST_LINK if len(curator.corrections) else 0
    found = starmap(detections, with_following(map(with_missed, frames), ahead, memory.before_tracker))
    links = link_frames(
        found,
        max_distance=settings.max_distance,
        model=settings.tracker,
        hindsight=settings.hindsight,
        memory=memory.tracker,
    )
    return map(linked, links)


def _missed_ids(corrections: Corrections, frames: Frames) -> NDArray[np.int64]:
    """For each correction, the id that its missed cell would get."""
    missed, taken = corrections.action == MISSED, frames.own_ids[frames.own_ids >= FIRST_MISSED_ID]
    ids = np.full(len(corrections), -1)
    ids[missed] = np.setdiff1d(FIRST_MISSED_ID + np.arange(missed.sum() + len(taken)), taken)[: missed.sum()]
    return ids
