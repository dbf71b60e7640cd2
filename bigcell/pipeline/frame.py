"""The stages of one frame, in order. Between them come the reductions over the whole frame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Index
from bigcell.blocks.scratch import Arrays, Notes, discard
from bigcell.blocks.workers import Place, Workers
from bigcell.segmentation import refine, tasks
from bigcell.segmentation.flood import BlockGraph
from bigcell.segmentation.job import FrameJob
from bigcell.segmentation.measure import Measures, add_blocks
from bigcell.segmentation.merge import Merged, merge_blocks
from bigcell.segmentation.nodes import START, Ints, Nodes, empty_table
from bigcell.segmentation.source import Source
from bigcell.segmentation.survey import PATCH, Levels, extreme_levels, find_levels
from bigcell.segmentation.thumbnail import ThumbnailGrid
from bigcell.segmentation.write import FrameWriter, Light, Painter

if TYPE_CHECKING:
    from bigcell.segmentation.memory import Memory

Memories = tuple["Memory | None", "Memory | None"]  # a recurrent network's state before a frame, and after it
# Called with a stage's name and the share of it that has just been done.
Advance = Callable[[str, float], None]


@dataclass(frozen=True)
class Surveyed:
    levels: Levels
    scaling: Levels  # what the network sees as 0 and 1
    thumbnail: NDArray[np.uint8]
    thumbnail_step: Index
    zeros: NDArray[np.bool_]  # on the thumbnail's grid


class Numbering(NamedTuple):
    tables: dict[Index, Nodes]  # as in `Merged`
    moved: Ints  # rows of (new label, z, y, x) for the voxels that leave their cell
    cells: int


def survey_frame(job: FrameJob, source: Source, workers: Workers, advance: Advance, keep: bool = True) -> Surveyed:
    thumbnail, blocks, notes = (
        ThumbnailGrid.fit(job.grid, source.movie.voxel_size),
        job.survey_blocks,
        job.notes("survey"),
    )
    task = partial(tasks.survey_block, job, source, thumbnail, keep)
    workers.run(task, blocks, notes, partial(advance, "survey"), "cpu" if source.on_disk else "driver")
    results = [notes.read(index) for index in blocks.indices()]
    levels = find_levels(np.concatenate([result["tiles"] for result in results]), source.movie.dtype)
    pieces = [(result["piece"], result["start"]) for result in results]
    scaling = extreme_levels(np.array([r["extremes"] for r in results])) if job.model.method.published else levels
    return Surveyed(levels, scaling, thumbnail.assemble(pieces, levels), thumbnail.step, thumbnail.zeros(pieces))


def find_cells(
    job: FrameJob, levels: Levels, workers: Workers, advance: Advance, memories: Memories = (None, None)
) -> Merged:
    """Predict, flood and merge."""
    if levels.blank:
        return Merged({}, empty_table(1), np.zeros(1, np.uint8))
    predict = partial(workers.run, notes=job.notes("predict"), advance=partial(advance, "predict"), place="gpu")
    if job.model.method.finish:
        from bigcell.segmentation.finish import finish_block, outputs_block

        predict(partial(outputs_block, job, levels, *memories), job.outputs.grid)
        workers.run(partial(finish_block, job), job.maps.grid, job.notes("finish"))
        discard(job.outputs.folder)
    else:
        predict(partial(tasks.predict_block, job, levels), job.maps.grid)
    discard(job.binned.folder)
    blocks, notes, thresholds = job.nodes.grid, job.notes("flood"), job.model.settings.thresholds
    workers.run(partial(tasks.flood_block, job), blocks, notes, partial(advance, "flood"))
    merged = merge_blocks(blocks.indices(), lambda index: BlockGraph(**notes.read(index)), thresholds.smallest_seed)
    return refine.drop_debris(merged, thresholds)


def write_cells(
    job: FrameJob, source: Source, numbering: Numbering, writer: FrameWriter, workers: Workers, advance: Advance
) -> Measures:
    tables, moved, count = numbering
    numbers, moved_in = np.arange(count + 1, dtype=np.int32), _by_block(job.nodes.grid, moved[:, 1:])
    place: Place = "driver" if source.mask and not source.on_disk else "cpu"
    light = partial(tasks.light_block, job, source.roi, None if job.source.copied else source)
    # A speck can vanish on the input's grid or under the mask. The second round closes the gap in the numbers.
    for name in ("final", "renumbered"):
        for index, table in tables.items():
            rows = moved[moved_in[index]]
            rows[:, 0] = numbers[rows[:, 0]]
            job.notes(name).write(index, {"table": numbers[table], "moved": rows})
        paint = partial(tasks.paint_block, job, source.roi, source if source.mask else None, name)
        shape = int(numbers.max()), len(source.movie.channels)
        measures = write_finest(writer, paint, light, name, shape, workers, advance, place)
        present = measures.sums[:, 0] > 0
        if present.all():
            break
        numbers[1:] = np.cumsum(present) * present
    write_pyramid(writer, workers)
    return measures


def measure_brightness(
    job: FrameJob, sums: Ints, origin: Index, levels: Levels, workers: Workers
) -> NDArray[np.float32]:
    """Of each cell's core, with a typical nucleus at 1. `origin` is the region's corner."""
    brightness, blocks, notes = np.empty(len(sums), np.float32), job.patches.grid, job.notes("brightness")
    if not len(sums):
        return brightness
    patches = np.empty((len(sums), 3), np.float32)
    for axis, size in enumerate(np.multiply(job.grid.bins, (1, PATCH, PATCH))):
        place = ((sums[:, axis + 1] / sums[:, 0] - origin[axis] + 0.5) / size - 0.5).clip(0, blocks.shape[axis] - 1)
        # On a lattice of 1/256, so that taking a block's corner from a position rounds nothing.
        patches[:, axis] = np.rint(place * 256) / 256
    rows_of = _by_block(blocks, patches)
    for index, rows in rows_of.items():
        job.notes("centres").write(index, {"centres": patches[rows]})
    workers.run(partial(tasks.brightness_block, job), blocks, notes)
    for index, rows in rows_of.items():
        brightness[rows] = notes.read(index)["brightness"]
    return ((brightness - levels.low) / (levels.high - levels.low)).clip(1e-3)


def devices_used(job: FrameJob, levels: Levels) -> list[str]:
    blocks = job.outputs.grid if job.model.method.finish else job.maps.grid
    notes = map(job.notes("predict").read, [] if levels.blank else blocks.indices())
    return sorted({str(note["device"]) for note in notes if note})


def write_finest(
    writer: FrameWriter,
    paint: Painter,
    light: Light | None,
    name: str,
    shape: tuple[int, int],
    workers: Workers,
    advance: Advance,
    place: Place = "cpu",
) -> Measures:
    """`shape` is the number of cells and of channels."""
    notes, blocks = Notes(writer.folder / "notes" / f"write-{name}"), writer.grid(0)
    if not notes.folder.exists():
        writer.store.clear_frame(writer.t)  # of what another attempt left
    workers.run(partial(writer.write_finest, paint, light), blocks, notes, partial(advance, "write"), place)
    return add_blocks(map(notes.read, blocks.indices()), *shape)


def write_pyramid(writer: FrameWriter, workers: Workers) -> None:
    for level in range(1, len(writer.store.levels)):
        notes = Notes(writer.folder / "notes" / f"level{level}")
        workers.run(partial(writer.write_coarse, level), writer.grid(level), notes)


def split_cells(job: FrameJob, merged: Merged, workers: Workers) -> Numbering:
    """Parts what is merged in z. New labels follow the last old one."""
    suspects = refine.merge_suspects(merged.cells, job.model.settings.thresholds)
    if not len(suspects):
        return Numbering(merged.tables, np.empty((0, 4), np.int64), len(merged.cells) - 1)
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
    parts, part = np.unique(moved[:, 0] << 20 | moved[:, 1], return_inverse=True)
    moved = np.column_stack([part + len(merged.cells), moved[:, 2:]])
    return Numbering(merged.tables, moved, len(merged.cells) - 1 + len(parts))


def _by_block(blocks: BlockGrid, voxels: NDArray[Any]) -> dict[Index, NDArray[np.intp]]:
    """The rows of `voxels` that lie in each block, be it none."""
    return dict.fromkeys(blocks.indices(), np.empty(0, np.intp)) | blocks.group(voxels)
