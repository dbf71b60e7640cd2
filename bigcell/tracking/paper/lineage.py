"""Goes forwards through the frames: moves each active track's region, matches, and removes lone objects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.store.cells import Columns, select, stack
from bigcell.tracking.hindsight import with_following
from bigcell.tracking.paper.costs import track_events
from bigcell.tracking.paper.matching import as_events
from bigcell.tracking.paper.scenes import Objects, Scene
from bigcell.tracking.paper.tiles import match_in_tiles

DELTA_T = 3  # frames that a track may miss
MOST_EVENTS = 200_000_000  # in one step, at 13 bytes each

Frame = tuple[int, Columns]


@dataclass
class PaperMemory:
    """Whenever the stream asks for a frame, this is all that it knows."""

    active: Columns | None = None  # of each track's last object: id, t and volume; and where the track is now
    waiting: list[Frame] = field(default_factory=list)
    recent: list[Columns] = field(default_factory=list)  # the id and track of what was given out last
    named: int = 0
    last_id: int = 0
    steps_not_proven_optimal: int = 0
    largest_optimality_gap: float = 0.0


def link_frames(frames: Iterable[Frame], scene: Scene, marked: NDArray | None, memory: PaperMemory) -> Iterator[Frame]:
    """Adds the columns of the lineage. `marked` holds the rows of the first frame to track; None tracks all."""
    matched = ((t, rows | _step(t, scene.objects(t, rows), scene, marked, memory)) for t, rows in frames)
    for (t, rows), following in with_following(matched, DELTA_T + 1, memory.waiting):
        yield t, _finish(rows, [later for _, later in following], memory)


def _step(t: int, objects: Objects, scene: Scene, marked: NDArray | None, memory: PaperMemory) -> Columns:
    count = len(objects.ids)
    found = {"id": objects.ids, "t": np.full(count, t), "volume": objects.volumes, "position": objects.positions}
    parents, tracked = np.full(count, -1), np.full(count, marked is None)
    if memory.active is None:
        active = select(found, np.zeros(0, int))
        tracked[slice(None) if marked is None else marked] = True
    else:
        active = select(memory.active, memory.active["t"] >= t - 1 - DELTA_T)
        active["position"] = active["position"] + scene.shifts(t, active["position"])  # equation 6
        events = _events(t, active, objects, scene)
        followed, gap = match_in_tiles(events, active["position"], count, scene.region.max())
        memory.steps_not_proven_optimal += bool(gap)
        memory.largest_optimality_gap = max(memory.largest_optimality_gap, gap)
        linked = followed >= 0
        parents[linked], tracked[linked] = active["id"][followed[linked]], True
        active = select(active, ~np.isin(active["id"], parents))
    memory.active = stack([active, select(found, tracked)])
    return {"parent": parents, "confidence": np.full(count, np.nan, np.float32), "rejected": ~tracked}


def _events(t: int, active: Columns, objects: Objects, scene: Scene) -> list[NDArray[np.int32]]:
    events, total = [np.zeros((0, 3), np.int32)] * len(active["id"]), 0
    for track, near in scene.candidates(t, active["position"], objects):
        own = active["position"][track], active["volume"][track]
        rows, costs = track_events(
            *own, objects.positions[near], objects.volumes[near], scene.dimensions, scene.region.max()
        )
        events[track] = as_events(np.r_[near, -1][rows], costs)
        if (total := total + len(costs)) > MOST_EVENTS:
            raise InputError(
                f"Frame {t} has more than {MOST_EVENTS:,} possible links and divisions. "
                "Make the regions smaller with --max-distance, or leave out --preset."
            )
    return events


def _finish(rows: Columns, following: list[Columns], memory: PaperMemory) -> Columns:
    """Rejects what has neither predecessor nor successor, unless there is no other frame, and numbers the tracks."""
    parents, rejected = rows["parent"], rows["rejected"]
    if following or memory.recent:
        mothers = stack([rows, *following], ["parent"])["parent"]
        rejected = rejected | ((parents == -1) & ~np.isin(rows["id"], mothers))
    tracks = np.zeros(len(parents), np.int64)
    if memory.recent:
        earlier, only_child = stack(memory.recent), ~pd.Index(parents).duplicated(keep=False)
        tracks = pd.Series(earlier["track"], earlier["id"]).reindex(parents, fill_value=0).to_numpy() * only_child
    new = np.flatnonzero((tracks == 0) & ~rejected)
    tracks[new] = memory.named + 1 + np.arange(len(new))
    memory.named += len(new)
    memory.recent = [*memory.recent[-DELTA_T:], {"id": rows["id"], "track": tracks}]
    return rows | {"track": tracks, "rejected": rejected}
