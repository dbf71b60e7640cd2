"""Segments one frame after another, each at the diameter that the frame before hands on."""

import math
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
from dask.base import tokenize

from bigcell.blocks.grid import BlockGrid, corner, rereading
from bigcell.blocks.scratch import discard
from bigcell.pipeline.frame import (
    Surveyed,
    devices_used,
    find_cells,
    measure_brightness,
    split_cells,
    survey_frame,
    write_cells,
)
from bigcell.pipeline.kept import checksum
from bigcell.pipeline.plan import Plan
from bigcell.pipeline.sequence import Turn
from bigcell.progress import say
from bigcell.segmentation import diameter as sizing
from bigcell.segmentation import tasks
from bigcell.segmentation.job import FrameJob, Layout, Model
from bigcell.segmentation.merge import Merged
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.write import FrameWriter
from bigcell.store.frames import FrameRecord
from bigcell.store.labels import LabelStore

LARGEST_COPY, _MOST_REREADING = 2**30, 2.0


@dataclass(frozen=True)
class _Draft:
    job: FrameJob
    diameter: float
    surveyed: Surveyed
    merged: Merged
    facts: dict[str, Any]


def copied_channels(plan: Plan, shard: tuple[int, ...]) -> int:
    """The survey keeps a copy of the channels for measuring, which is quicker than decoding them again.

    Only a frame whose copy would weigh on the disk is read twice, and only if it is cheap to read by shard.
    """
    movie = plan.source.movie
    large = math.prod(plan.source.shape) > LARGEST_COPY and len(movie.channels) == 1
    again = large and movie.stored.paths and rereading(movie.shape[1:], movie.chunks, shard) <= _MOST_REREADING
    return 0 if again else len(movie.channels)


@dataclass
class Segmentation:
    """So that frames need not wait for each other, each starts with the latest diameter known. It writes no
    labels until the frame before confirms that, and starts again in the rare case that it does not.
    """

    plan: Plan
    model: Model
    store: LabelStore
    progress: bool
    _latest: float | None = field(default=None, init=False)

    def __call__(self, turn: Turn) -> FrameRecord:
        source, voxel_size = self.plan.source, self.plan.source.movie.voxel_size
        draft, sizes = self._settled_draft(turn)
        job, surveyed, diameter, facts = draft.job, draft.surveyed, draft.diameter, draft.facts
        writer = FrameWriter(self.store, turn.t, job.folder, int(job.voxels * min(math.prod(job.grid.step), 1)))
        numbering = split_cells(job, draft.merged, turn.workers)
        del draft  # the merge's table is the largest thing in the driver
        measures = write_cells(job, source, numbering, writer, turn.workers, turn.advance)
        brightness = measure_brightness(job, measures.sums, corner(source.roi), surveyed.levels, turn.workers)
        step = np.array(surveyed.thumbnail_step)
        facts |= {
            "diameter": diameter,
            "model_step": job.grid.step,
            "levels": asdict(surveyed.levels),
            "devices": devices_used(job, surveyed.scaling),
            "sizes": asdict(sizes),
            "checksum": checksum(job.survey_blocks, job.notes("survey")),
            "thumbnail_voxel_size": (step * voxel_size).tolist(),
            "thumbnail_origin": ((corner(source.roi) + (step - 1) / 2) * voxel_size).tolist(),
        }
        zeros = np.packbits(surveyed.zeros) if surveyed.zeros.any() else np.zeros(0, np.uint8)
        return FrameRecord(*measures, brightness, surveyed.thumbnail, facts, zeros)

    def _settled_draft(self, turn: Turn) -> tuple[_Draft, sizing.Sizes]:
        movie, given = self.plan.source.movie, self.plan.diameter
        guess = turn.before.result() if turn.before.done() else given or self._latest
        self._latest = self._latest or guess
        draft = self._draft(turn, guess) if guess else None
        wanted = turn.before.result() or self._estimate(turn)
        if draft is None or draft.diameter != wanted:
            self._latest = wanted
            # Where no nucleus could be found at any size, the model's own size is as good as any.
            draft = self._draft(turn, wanted or self.model.settings.diameter * movie.voxel_size[2])
        for other in set(turn.scratch.glob("cells-*")) - {draft.job.folder}:
            discard(other)
        correction = self.model.settings.size_correction
        sizes = sizing.measure(draft.merged.cells, draft.job.grid, movie.voxel_size, correction)
        self._latest = following = given or sizing.follow(wanted, sizes)
        if following and wanted and following != wanted and turn.t != self.plan.frames[-1]:
            say(f"diameter    {following:.3g} {movie.unit} from frame {turn.t + 1} on", self.progress)
        turn.following.set_result(following)
        return draft, sizes

    def _job(self, turn: Turn, grid: ModelGrid, purpose: str) -> FrameJob:
        movie, folder = self.plan.source.movie, turn.scratch / f"{purpose}-{tokenize(asdict(grid))[:12]}"
        whole = movie.dtype in (np.uint8, np.uint16) and not (self.plan.source.median or self.plan.source.background)
        source = Layout(movie.chunks, movie.dtype.name, whole, copied_channels(self.plan, self.store.shard(0)))
        return FrameJob(turn.t, grid, self.model, folder, source, turn.voxels, self.plan.settings.block)

    def _draft(self, turn: Turn, diameter: float) -> _Draft:
        source = self.plan.source
        job = self._job(
            turn, ModelGrid.fit(source.shape, source.movie.voxel_size, diameter, self.model.settings), "cells"
        )
        surveyed = survey_frame(job, source, turn.workers, turn.advance)
        find = partial(find_cells, job, surveyed.scaling, turn.workers, turn.advance)
        if not self.plan.remembers:
            return _Draft(job, diameter, surveyed, find(), {})
        from bigcell.pipeline.remembering import described, left_by, to_be_left

        before = left_by(self.plan, turn.folder, turn.t - 1)
        after = before if surveyed.scaling.blank else to_be_left(self.plan, turn.folder, job)
        return _Draft(job, diameter, surveyed, find((before, after)), {"memory": described(after)})

    def _estimate(self, turn: Turn) -> float | None:
        source = self.plan.source
        job = self._job(turn, ModelGrid(source.shape, (1.0, 1.0, 1.0)), "scout")
        surveyed = survey_frame(job, source, turn.workers, lambda stage, share: None, keep=False)
        if not surveyed.thumbnail.any():
            return None
        notes = job.notes("diameter")
        task = partial(tasks.estimate_diameter, job, source, surveyed.thumbnail, surveyed.thumbnail_step)
        turn.workers.run(
            task, BlockGrid(source.shape, source.shape), notes, place="gpu" if source.on_disk else "driver"
        )
        if found := float(notes.read((0, 0, 0))["diameter"]):
            say(f"diameter    {found:.3g} {source.movie.unit}, estimated from frame {turn.t}", self.progress)
        return found or None
