"""Boxes of voxels, and the regular grids of blocks that cover a frame."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Box = tuple[slice, ...]
Index = tuple[int, ...]


def behind(leading: Any, box: Box) -> tuple[Any, ...]:
    """An index for an array that has axes before Z, Y and X."""
    return leading, *box


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, n) for n in shape)


def box_shape(box: Box) -> Index:
    return tuple(max(part.stop - part.start, 0) for part in box)


def corner(box: Box) -> Index:
    return tuple(part.start for part in box)


def intersect(a: Box, b: Box) -> Box:
    return tuple(slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True))


def shift(box: Box, offset: Sequence[int]) -> Box:
    return tuple(slice(p.start + n, p.stop + n) for p, n in zip(box, offset, strict=True))


def relative(box: Box, outer: Box) -> Box:
    """`box` as an index into an array that holds `outer`."""
    return shift(box, [-n for n in corner(outer)])


def expand(box: Box, halo: Sequence[int], shape: Sequence[int]) -> Box:
    """`box` with a halo, as far as the frame reaches."""
    return intersect(tuple(slice(p.start - h, p.stop + h) for p, h in zip(box, halo, strict=True)), whole(shape))


def round_up(lengths: Sequence[float], multiples: Sequence[int]) -> Index:
    return tuple(max(int(-(-n // m)), 1) * m for n, m in zip(lengths, multiples, strict=True))


@dataclass(frozen=True)
class BlockGrid:
    """Equal blocks anchored at the origin; the last along each axis may be smaller."""

    shape: Index
    block: Index

    @property
    def counts(self) -> Index:
        return tuple(-(-n // b) for n, b in zip(self.shape, self.block, strict=True))

    def box(self, index: Index) -> Box:
        parts = zip(index, self.block, self.shape, strict=True)
        return tuple(slice(i * b, min((i + 1) * b, n)) for i, b, n in parts)

    def indices(self, within: Box | None = None) -> Iterator[Index]:
        """The blocks that overlap a box, or all, in row-major order."""
        parts = zip(within or whole(self.shape), self.block, strict=True)
        return product(*(range(part.start // b, -(-part.stop // b)) for part, b in parts))

    def group(self, voxels: NDArray[Any]) -> dict[Index, NDArray[np.intp]]:
        """The rows of (n, 3) `voxels` that lie in each block that holds any."""
        owners = np.zeros(len(voxels), np.int64)
        for axis, count in enumerate(self.counts):
            owners = owners * count + (voxels[:, axis] // self.block[axis]).astype(np.int64)
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else []
        return {tuple(map(int, np.unravel_index(owners[rows[0]], self.counts))): rows for rows in groups}


def fit_block(shape: Index, multiples: Sequence[int], voxels: int, widest: int) -> Index:
    """A block of whole `multiples` near so many voxels, up to `widest` in y and x, that divides `shape` evenly."""

    def even(axis: int, most: int) -> int:
        units = -(-shape[axis] // multiples[axis])
        pieces = -(-units // max(most // multiples[axis], 1))
        return -(-units // pieces) * multiples[axis]

    width = even(2, widest)
    height = even(1, min(widest, voxels // (width * min(multiples[0], shape[0]))))
    return even(0, voxels // (min(height, shape[1]) * min(width, shape[2]))), height, width


def fit_to_chunks(shape: Index, chunks: Index, multiples: Index, voxels: int) -> Index:
    """A block that holds whole `chunks` of a source, unless one is too large even for a task that only reads."""
    unit = round_up(list(map(min, chunks, shape)), multiples)
    fits = math.prod(map(min, unit, shape)) <= 12 * voxels
    return fit_block(shape, unit if fits else multiples, voxels, shape[2] + unit[2])


def rereading(shape: Index, chunks: Index, block: Index) -> float:
    """How often a chunk is decoded, on average, if a frame is read block by block."""
    cuts = ([n for n in range(b, length, b) if n % c] for length, c, b in zip(shape, chunks, block, strict=True))
    return math.prod(1 + len(cut) / -(-length // c) for cut, length, c in zip(cuts, shape, chunks, strict=True))
