"""Writes a frame's labels and their pyramid, and measures the cells on the way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Box, Index, corner, fit_block, relative, round_up
from bigcell.blocks.scratch import Arrays, ScratchArray
from bigcell.kernels import kernel
from bigcell.segmentation.nodes import Ints
from bigcell.store.labels import LabelStore

Labels = NDArray[np.uint32]
Painter = Callable[[Box], Labels | None]  # the labels of a box of the frame, or None if there are none


@dataclass(frozen=True)
class FrameWriter:
    """Blocks are whole chunks. Each leaves its share of the next level in scratch, so nothing is read back."""

    store: LabelStore
    t: int
    folder: Path
    voxels: int  # per block

    def grid(self, level: int) -> BlockGrid:
        array = self.store.levels[level]
        shape = array.shape[1:]
        # A chunk is odd only where it spans its axis. Even blocks halve exactly.
        return BlockGrid(shape, fit_block(shape, round_up(array.chunks[1:], (2, 2, 2)), self.voxels, 1024))

    def _staged(self, level: int) -> ScratchArray:
        block = tuple(n // s for n, s in zip(self.grid(level - 1).block, self.store.stride_to(level), strict=True))
        return ScratchArray(self.folder / f"level{level}", BlockGrid(self.grid(level).shape, block), np.uint32)

    def write_finest(self, paint: Painter, index: Index) -> Arrays:
        box = self.grid(0).box(index)
        labels = paint(box)
        if labels is None:
            return {"sums": np.empty((0, 5), np.int64)}
        self._write(0, index, labels)
        return {"sums": _measure(labels, np.array(corner(box)))}

    def write_coarse(self, level: int, index: Index) -> Arrays:
        self._write(level, index, self._staged(level).read(self.grid(level).box(index)))
        return {}

    def _write(self, level: int, index: Index, labels: Labels) -> None:
        array, box = self.store.levels[level], self.grid(level).box(index)
        chunks = BlockGrid(array.shape[1:], array.chunks[1:])
        for chunk in map(chunks.box, chunks.indices(box)):
            if (values := labels[relative(chunk, box)]).max():
                array[slice(self.t, self.t + 1), *chunk] = values[None]
        if level + 1 < len(self.store.levels):
            thinned = labels[tuple(slice(None, None, s) for s in self.store.stride_to(level + 1))]
            self._staged(level + 1).write(index, np.ascontiguousarray(thinned))


def add_sums(notes: Iterable[Arrays], count: int) -> Ints:
    """A row for each label from 1: its voxels, and the sums of their z, y and x indices."""
    total = np.zeros((count + 1, 4), np.int64)
    for note in notes:
        total[note["sums"][:, 0]] += note["sums"][:, 1:]
    return total[1:]


def _measure(labels: Labels, origin: Ints) -> Ints:
    """A row for each label in the block: the label, then its sums. Integers add up exactly, in any order."""
    # Zeros take no memory until they are written, so these cost only what the block's own cells need.
    most = int(labels.max())
    row_of, sums = np.zeros(most + 1, np.uint32), np.zeros((min(most, labels.size) + 1, 5), np.int64)
    return sums[1 : _add_runs(labels, origin, row_of, sums) + 1]


@kernel
def _add_runs(labels: Labels, origin: Ints, row_of: Labels, sums: Ints) -> int:
    starts, rows = np.empty(labels.shape[2] + 1, np.int64), 0
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            line = labels[z, y]
            for run in range(_find_runs(line, starts)):
                left, length = starts[run], starts[run + 1] - starts[run]
                label = line[left]
                if label != 0:
                    if row_of[label] == 0:
                        rows += 1
                        row_of[label] = rows
                    row = sums[row_of[label]]
                    row[0] = label
                    row[1] += length
                    row[2] += length * (z + origin[0])
                    row[3] += length * (y + origin[1])
                    row[4] += length * (left + origin[2]) + length * (length - 1) // 2
    return rows


@kernel
def _find_runs(line: Labels, starts: Ints) -> int:
    """Count the runs of equal values. `starts` receives where each begins, and then the line's length."""
    starts[0], runs = 0, 1
    for x in range(len(line) - 1):
        starts[np.uintp(runs)] = x + 1
        runs += line[x + 1] != line[x]
    starts[runs] = len(line)
    return runs
