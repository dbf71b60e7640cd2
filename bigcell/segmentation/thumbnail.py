"""A coarse picture of each frame, for motion and the report. Maxima do not depend on blocks; means would."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Index
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import PATCH, Levels

_MOST_VOXELS = 2**21
_PATCH = np.array([1, PATCH, PATCH])


@dataclass(frozen=True)
class ThumbnailGrid:
    shape: Index
    pooling: Index  # patches per voxel
    step: Index  # input voxels per voxel

    @classmethod
    def fit(cls, grid: ModelGrid, voxel_size: tuple[float, ...]) -> Self:
        patches, step = -(-np.array(grid.binned_shape) // _PATCH), _PATCH * grid.bins
        pooling = np.ones(3, int)
        while True:
            shape = -(-patches // pooling)
            sizes = np.where(shape > 1, pooling * step * voxel_size, np.inf)
            if math.prod(shape) <= _MOST_VOXELS and not 1.5 * sizes[0] < sizes[1:].min() < np.inf:
                return cls(*(tuple(values.tolist()) for values in (shape, pooling, pooling * step)))
            pooling[sizes.argmin()] *= 2

    def pool(self, means: NDArray[np.float32], start: Index) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """A block's piece and its corner, from the patch means of a block that starts at binned `start`."""
        first = np.array(start) // _PATCH
        for axis, pooling in enumerate(self.pooling):
            if pooling > 1:
                voxels = (first[axis] + np.arange(means.shape[axis])) // pooling
                means = np.maximum.reduceat(means, np.flatnonzero(np.diff(voxels, prepend=-1)), axis)
        return means, first // self.pooling

    def assemble(
        self, pieces: Iterable[tuple[NDArray[np.float32], NDArray[np.int64]]], levels: Levels
    ) -> NDArray[np.uint8]:
        """With the background at 0 and a typical nucleus at 128."""
        image = np.zeros(self.shape, np.uint8)
        for piece, start in pieces if not levels.blank else ():
            part = image[tuple(map(slice, start, start + piece.shape))]
            scaled = (piece - levels.low) * (128 / (levels.high - levels.low))
            np.maximum(part, scaled.clip(0, 255).astype(np.uint8), out=part)
        return image

    def zeros(self, pieces: Iterable[tuple[NDArray[np.float32], NDArray[np.int64]]]) -> NDArray[np.bool_]:
        """Where the input is all zero."""
        zeros = np.ones(self.shape, bool)
        for piece, start in pieces:
            zeros[tuple(map(slice, start, start + piece.shape))] &= piece == 0
        return zeros
