"""Masks for the frames that a track skips: its last mask, moved to the linearly interpolated position.

The method is that of Scherr, Löffler, Böhland and Mikut (PLOS ONE, 2020).
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import Box, box_shape, corner, intersect, relative, shift
from bigcell.store.selection import Selection


@dataclass(frozen=True)
class Piece:
    """A mask, or the part of it that lies in one band."""

    value: int
    box: Box
    bits: NDArray[np.uint8]


def find_gaps(selection: Selection) -> dict[int, dict[int, NDArray[np.int64]]]:
    """By the frame before the gap, and by track: the mask's z, y and x shift in each frame that is skipped."""
    gaps: dict[int, dict[int, NDArray[np.int64]]] = defaultdict(dict)
    latest = None
    for cells in selection.batches(["t", "track", "label", "z", "y", "x"]):
        cells = pd.concat([latest, cells[cells["label"] > 0]], ignore_index=True)
        before, latest = cells.groupby("track").shift(), cells.drop_duplicates("track", keep="last")
        resumed = cells["t"] - before["t"] > 1
        times = [side.loc[resumed, "t"].to_numpy(np.int64) for side in (before, cells)]
        places = [side.loc[resumed, list("zyx")].to_numpy() for side in (before, cells)]
        for track, start, stop, source, target in zip(cells.loc[resumed, "track"], *times, *places, strict=True):
            path = np.linspace(source, target, stop - start, endpoint=False)
            voxels = selection.geometry.to_voxels(np.arange(start, stop), path)
            gaps[start][track] = np.rint(voxels[1:] - voxels[0]).astype(np.int64)
    return gaps


def cut_pieces(band: NDArray[Any], box: Box, values: NDArray[Any]) -> list[Piece]:
    """The masks that have these values, in a band that lies at `box`."""
    if not len(values):
        return []
    found = ndimage.find_objects(band, int(values.max()))
    parts = ((value, found[value - 1]) for value in values.tolist())
    return [Piece(value, shift(part, corner(box)), np.packbits(band[part] == value)) for value, part in parts if part]


def place_pieces(band: NDArray[Any], box: Box, pieces: list[Piece]) -> set[int]:
    """Paints on background only, so that no cell that was seen loses a voxel. Returns the values that show."""
    shown = set()
    for piece in pieces:
        shared, shape = intersect(piece.box, box), box_shape(piece.box)
        if all(box_shape(shared)):
            mask = np.unpackbits(piece.bits, count=math.prod(shape)).reshape(shape).view(bool)
            target = band[relative(shared, box)]
            free = mask[relative(shared, piece.box)] & (target == 0)
            target[free] = piece.value
            if free.any():
                shown.add(piece.value)
    return shown
