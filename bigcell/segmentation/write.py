"""Writes a frame's labels and their pyramid, and measures the cells on the way."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Box, Index, box_shape, corner, fit_block, shift
from bigcell.blocks.scratch import Arrays, ScratchArray
from bigcell.segmentation.measure import Labels, measure_block
from bigcell.store.labels import LabelStore

Painter = Callable[[Box], Labels | None]  # the labels of a box of the frame, or None if there are none
Light = Callable[[Box], NDArray[Any]]  # the C, Z, Y, X voxels of a box of the frame


@dataclass(frozen=True)
class FrameWriter:
    """A block is a shard. Each leaves its share of the next level in scratch, so nothing is read back."""

    store: LabelStore
    t: int
    folder: Path
    voxels: int  # painted at a time

    def grid(self, level: int) -> BlockGrid:
        return BlockGrid(self.store.levels[level].shape[1:], self.store.shard(level))

    def _staged(self, level: int) -> ScratchArray:
        block = tuple(-(-n // s) for n, s in zip(self.grid(level - 1).block, self.store.stride_to(level), strict=True))
        return ScratchArray(self.folder / f"level{level}", BlockGrid(self.grid(level).shape, block), np.uint32)

    def write_finest(self, paint: Painter, light: Light | None, index: Index) -> Arrays:
        box = self.grid(0).box(index)
        labels = self._painted(paint, box)
        if labels is None:
            return {}
        self._write(0, index, labels)
        channels = light(box) if light else np.empty((0, *labels.shape), np.uint16)
        return measure_block(labels, channels, np.array(corner(box)))

    def write_coarse(self, level: int, index: Index) -> Arrays:
        staged, box = self._staged(level), self.grid(level).box(index)
        if staged.holds(box):
            self._write(level, index, staged.read(box))
        return {}

    def _painted(self, paint: Painter, box: Box) -> Labels | None:
        shape = box_shape(box)
        pieces = BlockGrid(shape, fit_block(shape, (1, 1, 1), max(self.voxels, 2**20), shape[2]))
        if pieces.block == shape:
            return paint(box)
        labels = np.zeros(shape, np.uint32)
        for piece in map(pieces.box, pieces.indices()):
            if (painted := paint(shift(piece, corner(box)))) is not None:
                labels[piece] = painted
        return labels

    def _write(self, level: int, index: Index, labels: Labels) -> None:
        self.store.write_shard(self.t, level, index, labels)
        if level + 1 < len(self.store.levels):
            thinned = labels[tuple(slice(None, None, s) for s in self.store.stride_to(level + 1))]
            thinned = np.ascontiguousarray(thinned)
            self._staged(level + 1).write(index, thinned.astype(np.uint16) if thinned.max() < 2**16 else thinned)
