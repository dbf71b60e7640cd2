"""Takes another tool's label movie in place of a segmentation of our own."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Box, Index
from bigcell.blocks.scratch import Arrays, Notes
from bigcell.blocks.workers import Workers
from bigcell.errors import InputError
from bigcell.movie.movie import Movie
from bigcell.pipeline.frame import write_finest, write_pyramid
from bigcell.progress import progress_bar
from bigcell.segmentation.measure import Labels
from bigcell.segmentation.write import FrameWriter
from bigcell.store.folder import remove
from bigcell.store.frames import FrameRecord, FrameRecords
from bigcell.store.labels import LabelStore


def check_labels(movie: Movie, t: int) -> None:
    """Refuses an image that was given by mistake: its neighbouring pixels are rarely equal."""
    depth, height, width = movie.shape[1:]
    middle = (
        slice(depth // 2, depth // 2 + 1),
        *(slice(max(n // 2 - 512, 0), n // 2 + 512) for n in (height, width)),
    )
    plane = _whole_numbers(movie, movie.read(t, middle))
    filled = plane[..., 1:] != 0
    if filled.sum() > 1000 and (plane[..., 1:] == plane[..., :-1])[filled].mean() < 0.4:
        raise InputError(f"{movie.name} looks like an image, not labels. Use `bigcell run` to segment and track it.")


def import_labels(
    movie: Movie,
    frames: range,
    store: LabelStore,
    records: FrameRecords,
    scratch: Path,
    voxels: int,
    workers: Workers,
    progress: bool,
) -> None:
    """Labels are renumbered from 1 in each frame, in the order of their values."""
    local, size = not movie.stored.paths, math.prod(movie.shape[1:])
    left = [t for t in frames if not records.has(t)]
    with progress_bar("measure", len(frames) * size, "voxel", progress, (len(frames) - len(left)) * size) as bar:
        for t in left:
            writer = FrameWriter(store, t, scratch / str(t) / str(voxels), voxels)
            blocks, notes = writer.grid(0), Notes(writer.folder / "values")
            workers.run(partial(_list_values, movie, t, blocks), blocks, notes, local=local)
            values = np.unique(np.concatenate([[0], *(notes.read(index)["values"] for index in blocks.indices())]))
            paint = partial(_renumber, movie, t, values)
            found = write_finest(
                writer, paint, None, "imported", len(values) - 1, 0, workers, lambda stage, share: None, local
            )
            write_pyramid(writer, workers)
            records.write(
                t, FrameRecord(*vars(found).values(), np.zeros(0, np.float32), np.zeros((0, 0, 0), np.uint8), {})
            )
            remove(scratch / str(t))
            bar.update(size)


def _whole_numbers(movie: Movie, values: NDArray[Any]) -> NDArray[Any]:
    if not ((values >= 0) & (values % 1 == 0 if values.dtype.kind == "f" else True)).all():
        raise InputError(
            f"{movie.name} holds negative numbers or fractions. Labels are whole numbers, with 0 for none."
        )
    return values


def _list_values(movie: Movie, t: int, blocks: BlockGrid, index: Index) -> Arrays:
    values = pd.unique(movie.read(t, blocks.box(index)).ravel())
    return {"values": _whole_numbers(movie, values).astype(np.int64)}


def _renumber(movie: Movie, t: int, values: NDArray[np.int64], box: Box) -> Labels:
    stored = movie.read(t, box)
    labels, filled = np.zeros(stored.shape, np.uint32), stored != 0
    labels[filled] = np.searchsorted(values, stored[filled].astype(np.int64))
    return labels
