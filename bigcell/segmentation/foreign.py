"""What a worker does with a block of another tool's labels."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, box_shape
from bigcell.blocks.scratch import Arrays, Notes, ScratchArray
from bigcell.errors import InputError
from bigcell.movie.movie import Movie
from bigcell.segmentation.measure import Labels
from bigcell.segmentation.nodes import look_up
from bigcell.segmentation.source import Source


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


def copy_block(source: Source, t: int, copy: ScratchArray, index: Index) -> Arrays:
    """Lists the block's values, 0 first, and stores each voxel's place in that list. The source is read only here."""
    channels = source.channels(t, copy.grid.box(index))
    stored = next(voxels for channel, voxels in channels if channel == source.movie.channel).ravel()
    # Labels come in long runs, which are far fewer than voxels.
    starts = np.flatnonzero(np.concatenate([[True], stored[1:] != stored[:-1]]))
    places, values = pd.factorize(np.concatenate([np.zeros(1, stored.dtype), stored[starts]]), use_na_sentinel=False)
    values = _whole_numbers(source.movie, values).astype(np.int64)
    if len(values) > 1:
        places = places[1:].astype(np.uint16 if len(values) <= 2**16 else np.int32)
        copy.write(index, places.repeat(np.diff(starts, append=len(stored))).reshape(box_shape(copy.grid.box(index))))
    return {"values": values, "checksum": channels.checksum()}


def renumber(copy: ScratchArray, tables: Notes, box: Box) -> Labels | None:
    if not copy.holds(box):
        return None
    labels = np.zeros(box_shape(box), np.uint32)
    for index, part, places in copy.pieces(box):
        look_up(tables.read(index)["table"], places, labels[part])
    return labels


def _whole_numbers(movie: Movie, values: NDArray[Any]) -> NDArray[Any]:
    if not ((values >= 0) & (values % 1 == 0 if values.dtype.kind == "f" else True)).all():
        raise InputError(
            f"{movie.name} holds negative numbers or fractions. Labels are whole numbers, with 0 for none."
        )
    return values
