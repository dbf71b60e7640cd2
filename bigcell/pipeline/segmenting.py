"""Segments the frames of a movie, several at a time."""

import math
import uuid
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.base import tokenize

from bigcell.blocks.grid import corner
from bigcell.blocks.workers import Workers
from bigcell.pipeline.frame import Advance, Surveyed, find_cells, measure_brightness, survey_frame, write_cells
from bigcell.progress import progress_bar, say
from bigcell.segmentation import diameter as sizing
from bigcell.segmentation.job import BYTES_PER_BLOCK_VOXEL, FrameJob, Model
from bigcell.segmentation.merge import Merged
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.source import Source
from bigcell.segmentation.write import FrameWriter
from bigcell.settings import Settings
from bigcell.store.folder import remove
from bigcell.store.frames import FrameRecord, FrameRecords
from bigcell.store.labels import LabelStore

# Roughly the share of a frame's time that each stage takes, so that the bar moves evenly.
STAGE_SHARES = {"survey": 0.08, "predict": 0.65, "flood": 0.12, "write": 0.15}
_LARGEST_BLOCK = 2**24


def block_voxels(settings: Settings) -> int:
    return (
        math.prod(settings.block) if settings.block else min(settings.memory // BYTES_PER_BLOCK_VOXEL, _LARGEST_BLOCK)
    )


def frames_at_once(voxels: int, settings: Settings, workers: int) -> int:
    """Enough to keep the workers busy through each other's merges, and no more: each takes scratch."""
    blocks = voxels / block_voxels(settings)
    return 1 if blocks > 16 * workers else math.ceil(workers / max(blocks / 2, 1)) + 1


@dataclass(frozen=True)
class _Draft:
    job: FrameJob
    diameter: float
    surveyed: Surveyed
    merged: Merged


@dataclass
class Segmentation:
    """Each frame is segmented at the diameter that the frame before hands on.

    So that frames need not wait for each other, each starts with the latest diameter known. It writes no
    labels until the frame before confirms that, and starts again in the rare case that it does not.
    """

    source: Source
    frames: range
    model: Model
    settings: Settings
    store: LabelStore
    records: FrameRecords
    scratch: Path
    workers: Workers
    progress: bool
    _latest: float | None = field(default=None, init=False)

    def run(self) -> None:
        voxels = math.prod(self.source.shape)
        at_once = frames_at_once(voxels, self.settings, self.workers.count)
        done = sum(map(self.records.has, self.frames))
        self._latest = self.settings.diameter
        handed: Future[float | None] = Future()
        handed.set_result(self.settings.diameter)
        running: deque[Future[None]] = deque()
        with (
            progress_bar("segment", len(self.frames) * voxels, "voxel", self.progress, done * voxels) as bar,
            ThreadPoolExecutor(at_once, "bigcell-frame") as pool,
        ):
            try:
                for t in self.frames:
                    if len(running) >= at_once:
                        running.popleft().result()
                    before, handed = handed, Future()
                    running.append(pool.submit(self._frame, t, before, handed, _FrameBar(bar, voxels)))
                while running:
                    running.popleft().result()
            except BaseException:
                self.workers.stop()
                raise

    def _frame(self, t: int, before: Future[float | None], handed: Future[float | None], bar: "_FrameBar") -> None:
        try:
            if self.records.has(t):
                self._latest = self.records.facts(t)["next_diameter"]
                handed.set_result(self._latest)
            else:
                self._segment(t, before, handed, bar.advance)
                bar.finish()
            remove(self.scratch / str(t))
        except BaseException as error:
            if not handed.done():
                handed.set_exception(error)
            raise

    def _segment(self, t: int, before: Future[float | None], handed: Future[float | None], advance: Advance) -> None:
        guess = before.result() if before.done() else self._latest
        draft = self._draft(t, guess, advance) if guess else None
        wanted = before.result() or self._estimate(t)
        if draft is None or draft.diameter != wanted:
            if draft:
                remove(draft.job.folder)
            # Where no nucleus could be found at any size, the model's own size is as good as any.
            draft = self._draft(t, wanted or self.model.settings.diameter * self.voxel_size[2], advance)
        sizes = sizing.measure(draft.merged.cells, draft.job.grid, self.voxel_size, self.model.settings.size_correction)
        following = self.settings.diameter or sizing.follow(wanted, sizes)
        if following and wanted and following != wanted and t != self.frames[-1]:
            say(f"diameter    {following:.3g} {self.source.movie.unit} from frame {t + 1} on", self.progress)
        self._latest = following
        handed.set_result(following)

        job = draft.job
        writer = FrameWriter(self.store, t, job.folder, int(job.voxels * min(math.prod(job.grid.step), 1)))
        measures = write_cells(job, self.source, draft.merged, writer, self.workers, advance)
        centres = measures.sums[:, 1:] / measures.sums[:, :1] - corner(self.source.roi)
        brightness = measure_brightness(job, centres, draft.surveyed.levels, self.workers)
        step = np.array(draft.surveyed.thumbnail_step)
        facts: dict[str, Any] = {
            "made": uuid.uuid4().hex,
            "diameter": draft.diameter,
            "next_diameter": following,
            "model_step": job.grid.step,
            "levels": asdict(draft.surveyed.levels),
            "sizes": asdict(sizes),
            "thumbnail_voxel_size": (step * self.voxel_size).tolist(),
            "thumbnail_origin": ((corner(self.source.roi) + (step - 1) / 2) * self.voxel_size).tolist(),
        }
        self.records.write(t, FrameRecord(*vars(measures).values(), brightness, draft.surveyed.thumbnail, facts))

    @property
    def voxel_size(self) -> tuple[float, ...]:
        return self.source.movie.voxel_size

    def _job(self, t: int, grid: ModelGrid, purpose: str) -> FrameJob:
        voxels = block_voxels(self.settings)
        folder = self.scratch / str(t) / f"{purpose}-{tokenize(asdict(grid), voxels, self.settings.block)[:12]}"
        movie = self.source.movie
        copied = (movie.dtype.name,) * len(movie.channels)
        return FrameJob(t, grid, self.model, folder, movie.chunks, voxels, self.settings.block, copied)

    def _draft(self, t: int, diameter: float, advance: Advance) -> _Draft:
        job = self._job(t, ModelGrid.fit(self.source.shape, self.voxel_size, diameter, self.model.settings), "cells")
        surveyed = survey_frame(job, self.source, self.workers, advance)
        return _Draft(job, diameter, surveyed, find_cells(job, surveyed.levels, self.workers, advance))

    def _estimate(self, t: int) -> float | None:
        from bigcell.segmentation.probe import probe_diameter

        job = self._job(t, ModelGrid(self.source.shape, (1.0, 1.0, 1.0)), "scout")
        surveyed = survey_frame(job, self.source, self.workers, lambda stage, share: None, keep=False)
        found = probe_diameter(
            self.source, t, surveyed.thumbnail, surveyed.thumbnail_step, replace(self.model, flips=False)
        )
        if found:
            say(f"diameter    {found:.3g} {self.source.movie.unit}, estimated from frame {t}", self.progress)
        return found


class _FrameBar:
    """One frame's part of the bar. A stage that runs again does not count again."""

    def __init__(self, bar: Any, voxels: int) -> None:
        self._bar, self._voxels, self._shown = bar, voxels, 0
        self._done = dict.fromkeys(STAGE_SHARES, 0.0)

    def advance(self, stage: str, share: float) -> None:
        self._done[stage] = min(self._done[stage] + share, 1)
        self._show(int(self._voxels * sum(STAGE_SHARES[name] * done for name, done in self._done.items())))

    def finish(self) -> None:
        self._show(self._voxels)

    def _show(self, voxels: int) -> None:
        with self._bar.get_lock():
            self._bar.update(voxels - self._shown)
        self._shown = voxels
