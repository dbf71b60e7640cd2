"""`info`: what a movie is, and roughly what a run on it would take."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from dask.utils import format_bytes, format_time

from bigcell.blocks.grid import box_shape, whole
from bigcell.movie.movie import Movie
from bigcell.movie.sources import open_with
from bigcell.pipeline.labelling import Plan, one_thread_per_block
from bigcell.pipeline.segmenting import STAGE_SHARES, block_voxels, frames_at_once
from bigcell.segmentation.job import BYTES_PER_BLOCK_VOXEL, Model
from bigcell.segmentation.scale import ModelGrid
from bigcell.settings import Settings

# Bytes per voxel, as in a frame packed with nuclei: maps and nodes on the model's grid; labels on the input's.
_SCRATCH_PER_MODEL_VOXEL, _SCRATCH_PER_VOXEL, _RESULT_PER_VOXEL = 12, 1.5, 0.35
_LIBRARIES = 600e6


@dataclass(frozen=True)
class Info:
    """The needs assume nuclei everywhere; empty regions cost less."""

    movie: Movie
    workers: int
    seconds: float
    memory: int  # bytes, as are the next two
    disk: int
    scratch: int
    diameter_given: bool

    def __str__(self) -> str:
        lines = [
            *self.movie.describe(),
            f"size        {format_bytes(math.prod(self.movie.shape) * self.movie.dtype.itemsize)} uncompressed",
            f"time        about {format_time(self.seconds)} on {self.workers} workers, if nuclei are everywhere",
            f"memory      up to {format_bytes(self.memory)}",
            f"disk        about {format_bytes(self.disk)} for the result, and {format_bytes(self.scratch)} of scratch",
        ]
        if not self.diameter_given:
            lines.append("note        larger nuclei than 12 pixels take less; give --diameter for closer figures")
        return "\n".join(lines)


def info(movie: Any, **options: Any) -> Info:
    """Open `movie` as `run` would, and time the network here on a small crop. Reads no voxels."""
    settings = Settings.of(options)
    plan = Plan.of(open_with(movie, settings), settings)
    assert plan.model is not None
    source, workers = plan.source, settings.workers or CPU_COUNT
    voxel_size = source.movie.voxel_size
    diameter = settings.diameter or plan.model.settings.diameter * voxel_size[2]
    grid = ModelGrid.fit(source.shape, voxel_size, diameter, plan.model.settings)
    voxels, model_voxels = math.prod(source.shape), math.prod(grid.shape)
    # The other stages are taken to keep their usual share: half of them work on the input's grid.
    network, rest = _seconds_per_voxel(plan.model, grid.shape[0]), (1 / STAGE_SHARES["predict"] - 1) / 2
    seconds = len(plan.frames) * network * (model_voxels * (1 + rest) + voxels * rest) / workers
    at_once = min(frames_at_once(voxels, settings, workers), len(plan.frames))
    return Info(
        source.movie,
        workers,
        seconds,
        int(_LIBRARIES + workers * min(block_voxels(settings), max(voxels, model_voxels)) * BYTES_PER_BLOCK_VOXEL / 2),
        int(len(plan.frames) * voxels * _RESULT_PER_VOXEL),
        int(at_once * (model_voxels * _SCRATCH_PER_MODEL_VOXEL + voxels * _SCRATCH_PER_VOXEL)),
        settings.diameter is not None,
    )


def _seconds_per_voxel(model: Model, depth: int) -> float:
    from bigcell.segmentation.predict import load_predictor

    shape = (min(depth, 8), 384, 384)
    with one_thread_per_block():
        predictor, core = load_predictor(model), whole(shape)
        window = predictor.window(core, shape)
        noise = np.random.default_rng(0).random(box_shape(window), np.float32)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            predictor.predict(noise, window, core, 0)
            times.append(time.perf_counter() - start)
    return min(times) / math.prod(shape)
