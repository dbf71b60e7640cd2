"""The stream from found cells to tracked rows, with all that it remembers in one place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from bigcell.curation.curator import Curator, CuratorMemory
from bigcell.curation.matching import unmerged
from bigcell.pipeline.tables import FrameCells, unlinked
from bigcell.repair.mend import Frame, MenderMemory
from bigcell.settings import Settings
from bigcell.store.cells import Columns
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
