"""What a run will take, from a short run on crops drawn at random from the whole movie."""

import math
import shutil
import tempfile
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.utils import format_bytes
from numpy.typing import NDArray

from bigcell.blocks.grid import Box
from bigcell.blocks.resources import LIBRARIES, share_out
from bigcell.blocks.workers import start_workers
from bigcell.errors import BigcellWarning, InputError
from bigcell.movie.sources import open_with
from bigcell.pipeline.labelling import labels_in_progress
from bigcell.pipeline.ledger import Ledger, describe_input
from bigcell.pipeline.plan import Plan, nearest_existing
from bigcell.pipeline.segmenting import copied_channels
from bigcell.pipeline.sequence import block_voxels, frames_at_once
from bigcell.segmentation.scale import ModelGrid
from bigcell.settings import Settings
from bigcell.store.folder import Folder
from bigcell.store.labels import shard_shape

_CROP_VOXELS, _CROPS, _FEWEST_CROPS = 2**20, 16, 4
_MOST_DECODED = 2**29  # voxels; a source with large pieces gives fewer crops
# What the crops do not show, as measured on `dense`.
_DISK_PER_CELL, _MEMORY_PER_CELL, _SECONDS_PER_CELL, _MEMORY_PER_BLOCK_VOXEL = 300, 3500, 2e-5, 30
_CHECKPOINTS_PER_CELL = 5000  # bytes, for each cell of one frame
# Bytes per voxel that no movie passes, of labels and tables, of scratch beside copies of the channels, and of a
# recurrent network's state.
_MOST_RESULT, _MOST_SCRATCH, _MOST_STATE = 4, 150, 4000


@dataclass(frozen=True)
class Forecast:
    workers: int
    seconds: float
    memory: int  # bytes, as are the next two
    disk: int
    scratch: int
    cells: int  # per frame


def forecast(plan: Plan) -> Forecast:
    """For this machine's workers. Writes only to the system's temporary folder."""
    source, movie = plan.source, plan.source.movie
    voxels, (workers, memory) = math.prod(source.shape), share_out(plan.settings.workers)
    crops, read_seconds = _read_crops(plan)
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore", category=BigcellWarning):
        folder = Folder(temporary)
        seconds = _run_on(np.concatenate(crops), plan, folder)
        record, scale = folder.records.read(0), voxels / sum(crop.size for crop in crops)
        labels = sum(map(_size, folder.labels_path.glob("*/c")))
        state = _size(folder.state_path / "memory")  # of a recurrent network, which keeps two frames'
    cells, block = len(record.sums) * scale, block_voxels(plan.settings, memory)

    filled = np.mean([crop.any() for crop in crops])
    busy = len(np.unique(record.sums[:, 1] // record.sums[:, 0] // len(crops[0]))) / len(crops)
    scratch = voxels * (filled * movie.dtype.itemsize * copied_channels(plan, shard_shape(movie.shape[1:])) + busy)
    if plan.model:
        grid = ModelGrid(source.shape, tuple(record.facts["model_step"]))
        binned = math.prod(grid.binned_shape) * (2 if grid.bins == (1, 1, 1) and movie.dtype.kind == "u" else 4)
        # The binned frame is gone before the flood's nodes are written.
        scratch += busy * 4 * math.prod(grid.shape) + max(filled * binned, busy * 2 * math.prod(grid.shape))
        if plan.model.method.finish:
            scratch += 2 * getattr(plan.model.settings.architecture, "outputs", 0) * math.prod(grid.shape)
    frames = len(plan.frames)
    at_once = 1 if plan.remembers else min(frames_at_once(voxels, block, workers), frames)
    each = labels * scale + cells * _DISK_PER_CELL + min(record.thumbnail.size * scale, 2**21) * filled
    return Forecast(
        workers,
        float(frames * (seconds * scale + read_seconds * voxels + cells * _SECONDS_PER_CELL) / workers),
        int(LIBRARIES + workers * min(block, voxels) * _MEMORY_PER_BLOCK_VOXEL + cells * _MEMORY_PER_CELL),
        int(frames * each + 2 * state * scale + cells * _CHECKPOINTS_PER_CELL),
        int(scratch * at_once),
        round(cells),
    )


def check_disk(plan: Plan, ledger: Ledger, stage: str) -> None:
    """What an earlier attempt wrote counts as room, since it is kept or else deleted first."""
    folder, movie = ledger.folder, plan.source.movie
    result, scratch = (nearest_existing(path) for path in (folder.path, folder.scratch(plan.settings.scratch)))
    voxels, (workers, memory) = math.prod(plan.source.shape), share_out(plan.settings.workers)
    kept = folder.records.frames() if ledger.matches(stage, plan.depends_on()) else set()
    left = len(set(plan.frames) - kept)
    at_once = min(frames_at_once(voxels, block_voxels(plan.settings, memory), workers), left)
    worst = voxels * (left * _MOST_RESULT + at_once * (_MOST_SCRATCH + len(movie.channels) * movie.dtype.itemsize))
    if worst + plan.remembers * voxels * _MOST_STATE <= min(
        shutil.disk_usage(place).free for place in (result, scratch)
    ):
        return
    needs = forecast(plan)
    for_result = needs.disk * left // len(plan.frames) - (0 if kept else _size(folder.labels_path))
    for_scratch = needs.scratch - _size(ledger.scratch())
    together = result.stat().st_dev == scratch.stat().st_dev
    for place, needed in {result: for_result + for_scratch * together}.items() | {(scratch, for_scratch)}:
        if needed > (free := shutil.disk_usage(place).free):
            raise InputError(
                f"The disk of {place} has {format_bytes(free)} free, but the run needs about "
                f"{format_bytes(needs.disk)} for its result and {format_bytes(needs.scratch)} of scratch. "
                "Free some space, put OUT or --scratch elsewhere, or take less with --frames or --roi."
            )


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _read_crops(plan: Plan) -> tuple[list[NDArray[Any]], float]:
    """Spread evenly over space and time. Also the seconds that reading takes for each voxel of a frame."""
    from scipy.stats import qmc

    source, movie = plan.source, plan.source.movie
    depth = min(round(np.cbrt(_CROP_VOXELS / 4 * (movie.voxel_size[2] / movie.voxel_size[0]) ** 2)), source.shape[0])
    shape = np.minimum([max(depth, 1), *[math.isqrt(_CROP_VOXELS // max(depth, 1))] * 2], source.shape)
    decoded = np.prod(
        np.minimum(shape + np.array(movie.chunks) - 1, np.maximum(movie.chunks, source.shape)), dtype=float
    )
    most = min(_CROPS, -(-len(plan.frames) * math.prod(source.shape) // int(shape.prod())))
    crops, start = [], time.perf_counter()
    for when, *where in qmc.Halton(4, seed=0).random(min(max(int(_MOST_DECODED / decoded), _FEWEST_CROPS), most)):
        # Clipped, so that the sides of the frame are drawn as often as its middle.
        first = (np.multiply(where, source.shape) - shape / 2).astype(int).clip(0, source.shape - shape)
        box: Box = tuple(map(slice, first.tolist(), (first + shape).tolist()))
        crops.append(source.read(plan.frames[int(when * len(plan.frames))], box))
    return crops, (time.perf_counter() - start) / (len(crops) * decoded) * len(movie.channels)


def _run_on(mosaic: NDArray[Any], plan: Plan, folder: Folder) -> float:
    """The seconds that one worker takes, once a first go has found the diameter and loaded all code."""
    own = {name: getattr(plan.settings, name) for name in ("model", "flips", "seed_threshold", "diameter")}
    settings = Settings(plan.source.movie.voxel_size, "ZYX", **own)
    busiest = int(mosaic.reshape(len(mosaic), -1).std(axis=1).argmax())
    for image in (mosaic[max(busiest - 16, 0) : busiest + 16], mosaic):
        trial = Plan.of(open_with(image, settings), settings, labelled=plan.model is None)
        start = time.perf_counter()
        with (
            start_workers(1) as workers,
            labels_in_progress(trial, describe_input(trial.source.movie), Ledger(folder, settings), workers, False),
        ):
            pass
        settings = replace(settings, diameter=folder.records.facts(0)["next_diameter"])
    return time.perf_counter() - start
