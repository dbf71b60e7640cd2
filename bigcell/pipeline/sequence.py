"""Takes a movie's frames through their stages, several at a time, and keeps those that are done."""

import math
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dask.base import tokenize

from bigcell.blocks.scratch import discard, is_damaged
from bigcell.blocks.workers import Workers
from bigcell.pipeline.frame import Advance
from bigcell.pipeline.kept import Destination
from bigcell.pipeline.plan import Plan
from bigcell.progress import log, progress_bar
from bigcell.segmentation.job import BYTES_PER_BLOCK_VOXEL
from bigcell.settings import Settings
from bigcell.store.folder import Folder
from bigcell.store.frames import FrameRecord

# Roughly the share of a frame's time that each stage takes, so that the bar moves evenly.
STAGE_SHARES = {"survey": 0.08, "predict": 0.65, "flood": 0.12, "write": 0.15}
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**21, 2**24
_MOST_FRAMES_AT_ONCE = 256

Diameter = Future[float | None]


@dataclass(frozen=True)
class Turn:
    """All that the making of one frame is given."""

    t: int
    folder: Folder
    scratch: Path
    voxels: int  # per block
    workers: Workers
    advance: Advance
    before: Diameter  # what the frame before hands on
    following: Diameter  # to be set as early as can be, since the next frame waits for it


def block_voxels(settings: Settings, memory: int) -> int:
    """A power of two, so that a run that resumes on a like machine has the same blocks."""
    if settings.block:
        return math.prod(settings.block)
    return _power_of_two(min(settings.memory, memory) // BYTES_PER_BLOCK_VOXEL)


def _power_of_two(voxels: int) -> int:
    return int(2 ** int(math.log2(min(max(voxels, _SMALLEST_BLOCK), _LARGEST_BLOCK))))


def frames_at_once(frame_voxels: int, block: int, workers: int) -> int:
    """Enough to keep the workers busy through each other's merges, and no more: each takes scratch."""
    blocks = frame_voxels / block
    return 1 if blocks > 16 * workers else min(math.ceil(workers / max(blocks / 2, 1)) + 1, _MOST_FRAMES_AT_ONCE)


def make_frames(
    plan: Plan,
    make: Callable[[Turn], FrameRecord],
    destination: Destination,
    workers: Workers,
    progress: bool,
    on_final: Callable[[int], object],
    on_progress: Callable[[float], object],
) -> None:
    """`on_final` hears of each frame, in order, once it will not change again; `on_progress` of the share done."""
    size, voxels = math.prod(plan.source.shape), block_voxels(plan.settings, workers.memory)
    if not plan.settings.block:  # a small movie is cut finer, so that each thread gets a part
        voxels = min(voxels, _power_of_two(len(plan.frames) * size // workers.threads))
    kept = destination.folder.records.frames().intersection(plan.frames)
    handed: Diameter = Future()
    handed.set_result(plan.diameter)
    running: deque[Future[int]] = deque()
    total = len(plan.frames) * size
    with (
        progress_bar("segment" if plan.model else "measure", total, "voxel", progress, len(kept) * size) as bar,
        ThreadPoolExecutor(_MOST_FRAMES_AT_ONCE, "bigcell-frame") as pool,
    ):
        shown = _Shown(bar, total, len(kept) * size, on_progress)
        try:
            for t in plan.frames:
                most = 1 if plan.remembers else frames_at_once(size, voxels, workers.count)
                while running and (running[0].done() or len(running) >= most):
                    on_final(running.popleft().result())
                before, handed, part = handed, Future(), _FramePart(shown, size * (t not in kept))
                folders = destination.folder, destination.scratch / str(t)
                turn = Turn(t, *folders, voxels, workers.on_frame(t), part.advance, before, handed)
                running.append(pool.submit(_keep_or_make, plan, make, destination, turn))
            while running:
                on_final(running.popleft().result())
        except BaseException:
            workers.stopped.set()
            raise


def _keep_or_make(plan: Plan, make: Callable[[Turn], FrameRecord], destination: Destination, turn: Turn) -> int:
    t, records = turn.t, destination.folder.records
    try:
        facts = records.facts(t) if records.has(t) else None
        if facts and facts["handed_diameter"] == turn.before.result():
            turn.following.set_result(facts["next_diameter"])
        else:
            (destination.drop if facts else destination.forget)(t)
            # Taken before any voxel is read, so that a change meanwhile shows in the next run.
            stamp = plan.source.movie.frame_stamp(t)
            record = make(replace(turn, scratch=_attempt_folder(turn, stamp, plan.settings.block)))
            destination.store.sweep_frame(t)
            diameters = {"handed_diameter": turn.before.result(), "next_diameter": turn.following.result()}
            facts = record.facts | diameters | {"stamp": stamp, "made": uuid.uuid4().hex}
            records.write(t, replace(record, facts=facts))
            if plan.remembers:
                from bigcell.pipeline.remembering import forget_all_but

                forget_all_but(plan, destination.folder, t)
            log.info("Frame %d has %d cells", t, len(record.sums))
            for stage in STAGE_SHARES:
                turn.advance(stage, 1)
        discard(turn.scratch)
    except BaseException as error:
        if not turn.following.done():
            turn.following.set_exception(error)
        raise
    return t


def _attempt_folder(turn: Turn, *layout: Any) -> Path:
    """What an earlier attempt left is of use if it read the same voxels in the same blocks, and is whole."""
    folder = turn.scratch / tokenize(turn.voxels, layout)[:12]
    for other in list(turn.scratch.glob("*")):
        if other != folder or is_damaged(folder):
            discard(other)
    return folder


class _Shown:
    """A bar that is switched off keeps no count."""

    def __init__(self, bar: Any, total: int, done: int, on_progress: Callable[[float], object]) -> None:
        self._bar, self._total, self._done, self._on_progress = bar, total, done, on_progress

    def add(self, voxels: int) -> None:
        with self._bar.get_lock():
            self._bar.update(voxels)
            self._done += voxels
        self._on_progress(self._done / self._total)


class _FramePart:
    """One frame's part of the bar. A stage that runs again does not count again."""

    def __init__(self, shown: _Shown, voxels: int) -> None:
        self._shown, self._voxels, self._counted = shown, voxels, 0
        self._done = dict.fromkeys(STAGE_SHARES, 0.0)

    def advance(self, stage: str, share: float) -> None:
        self._done[stage] = min(self._done[stage] + share, 1)
        voxels = round(self._voxels * sum(STAGE_SHARES[name] * done for name, done in self._done.items()))
        self._shown.add(voxels - self._counted)
        self._counted = voxels
