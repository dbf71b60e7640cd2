"""The stages of one frame, in order. Between them come the reductions over the whole frame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Index
from bigcell.blocks.scratch import Arrays, Notes
from bigcell.blocks.workers import Workers
from bigcell.segmentation import refine, tasks
from bigcell.segmentation.flood import BlockGraph
from bigcell.segmentation.job import FrameJob
from bigcell.segmentation.measure import Measures, add_blocks
from bigcell.segmentation.merge import Merged, merge_blocks
from bigcell.segmentation.nodes import START, Ints
from bigcell.segmentation.source import Source
from bigcell.segmentation.survey import PATCH, Levels, find_levels
from bigcell.segmentation.thumbnail import ThumbnailGrid
from bigcell.segmentation.write import FrameWriter, Light, Painter
from bigcell.store.folder import remove

# Called with a stage's name and the share of it that has just been done.
Advance = Callable[[str, float], None]


@dataclass(frozen=True)
class Surveyed:
    levels: Levels
    thumbnail: NDArray[np.uint8]
    thumbnail_step: Index


def survey_frame(job: FrameJob, source: Source, workers: Workers, advance: Advance, keep: bool = True) -> Surveyed:
    thumbnail, blocks, notes = (
        ThumbnailGrid.fit(job.grid, source.movie.voxel_size),
        job.survey_blocks,
        job.notes("survey"),
    )
    task = partial(tasks.survey_block, job, source, thumbnail, keep)
    workers.run(task, blocks, notes, partial(advance, "survey"), local=not source.on_disk)
    results = [notes.read(index) for index in blocks.indices()]
    levels = find_levels(np.concatenate([result["tiles"] for result in results]), source.movie.dtype)
    image = thumbnail.assemble(((result["piece"], result["start"]) for result in results), levels)
    return Surveyed(levels, image, thumbnail.step)


def find_cells(job: FrameJob, levels: Levels, workers: Workers, advance: Advance) -> Merged:
    """Predict, flood and merge."""
    if not levels.blank:
        task = partial(tasks.predict_block, job, levels)
        workers.run(task, job.maps.grid, job.notes("predict"), partial(advance, "predict"))
    remove(job.binned.folder)
    blocks, notes, thresholds = job.nodes.grid, job.notes("flood"), job.model.settings.thresholds
    workers.run(partial(tasks.flood_block, job), blocks, notes, partial(advance, "flood"))
    graphs = ((index, BlockGraph(**notes.read(index))) for index in blocks.indices())
    return refine.drop_debris(merge_blocks(graphs, thresholds.smallest_seed), thresholds)


def write_cells(
    job: FrameJob, source: Source, merged: Merged, writer: FrameWriter, workers: Workers, advance: Advance
) -> Measures:
    """Split what is merged in z, write the labels, and measure them."""
    moved = _split(job, merged, workers)
    numbers = np.arange(max(len(merged.cells), moved[:, 0].max(initial=0) + 1), dtype=np.int32)
    moved_in = _by_block(job.nodes.grid, moved[:, 1:])
    # A speck can vanish on the input's grid or under the mask. The second round closes the gap in the numbers.
    for name in ("final", "renumbered"):
        for index, table in merged.tables.items():
            rows = moved[moved_in[index]]
            rows[:, 0] = numbers[rows[:, 0]]
            job.notes(name).write(index, {"table": numbers[table], "moved": rows})
        paint = partial(tasks.paint_block, job, source.roi, source if source.mask else None, name)
        local = source.mask is not None and not source.on_disk
        light = partial(tasks.light_block, job, source.roi, None if job.copied else source)
        count, channels = int(numbers.max()), len(source.movie.channels)
        measures = write_finest(writer, paint, light, name, count, channels, workers, advance, local)
        present = measures.sums[:, 0] > 0
        if present.all():
            break
        numbers[1:] = np.cumsum(present) * present
    write_pyramid(writer, workers)
    return measures


def measure_brightness(
    job: FrameJob, centres: NDArray[np.float64], levels: Levels, workers: Workers
) -> NDArray[np.float32]:
    """Of each cell's core, with a typical nucleus at 1. `centres` are in input voxels of the region."""
    brightness, blocks, notes = np.empty(len(centres), np.float32), job.patches.grid, job.notes("brightness")
    if not len(centres):
        return brightness
    patches = ((centres + 0.5) / np.multiply(job.grid.bins, (1, PATCH, PATCH)) - 0.5).clip(
        0, np.subtract(blocks.shape, 1)
    )
    # On a lattice of 1/256, so that taking a block's corner from a position rounds nothing.
    patches = np.rint(patches * 256) / 256
    rows_of = _by_block(blocks, patches.astype(np.int64))
    for index, rows in rows_of.items():
        job.notes("centres").write(index, {"centres": patches[rows]})
    workers.run(partial(tasks.brightness_block, job), blocks, notes)
    for index, rows in rows_of.items():
        brightness[rows] = notes.read(index)["brightness"]
    return ((brightness - levels.low) / (levels.high - levels.low)).clip(1e-3)


def write_finest(
    writer: FrameWriter,
    paint: Painter,
    light: Light | None,
    name: str,
    count: int,
    channels: int,
    workers: Workers,
    advance: Advance,
    local: bool,
) -> Measures:
    notes, blocks = Notes(writer.folder / "notes" / f"write-{name}"), writer.grid(0)
    if not notes.folder.exists():
        writer.store.clear_frame(writer.t)  # of what an attempt with other blocks left
    workers.run(partial(writer.write_finest, paint, light), blocks, notes, partial(advance, "write"), local)
    return add_blocks(map(notes.read, blocks.indices()), count, channels)


def write_pyramid(writer: FrameWriter, workers: Workers) -> None:
    for level in range(1, len(writer.store.levels)):
        notes = Notes(writer.folder / "notes" / f"level{level}")
        workers.run(partial(writer.write_coarse, level), writer.grid(level), notes)


def _split(job: FrameJob, merged: Merged, workers: Workers) -> Ints:
    """Rows of (new label, z, y, x) for the voxels that leave their cell. New labels follow the last old one."""
    suspects = refine.merge_suspects(merged.cells, job.model.settings.thresholds.split)
    if not len(suspects):
        return np.empty((0, 4), np.int64)
    blocks, notes = job.nodes.grid, job.notes("split")
    for index, rows in _by_block(blocks, merged.cells[suspects][:, START]).items():
        note: Arrays = {
            "table": merged.tables[index],
            "labels": suspects[rows],
            "cells": merged.cells[suspects[rows]],
        }
        job.notes("merged").write(index, note)
    workers.run(partial(tasks.split_block, job), blocks, notes)
    moved = np.concatenate([notes.read(index)["moved"] for index in blocks.indices()])
    _, part = np.unique(moved[:, 0] << 20 | moved[:, 1], return_inverse=True)
    return np.column_stack([part + len(merged.cells), moved[:, 2:]])


def _by_block(blocks: BlockGrid, voxels: Ints) -> dict[Index, NDArray[np.intp]]:
    """The rows of `voxels` that lie in each block."""
    owners = np.ravel_multi_index(tuple((voxels // blocks.block).T), blocks.counts)
    ends = np.cumsum(np.bincount(owners, minlength=int(np.prod(blocks.counts))))
    return dict(zip(blocks.indices(), np.split(np.argsort(owners, kind="stable"), ends[:-1]), strict=True))
