"""Finds a busy place in a frame, and the frame's intensity levels, from a bounded number of reads."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import BlockGrid, Box, Index, box_shape, corner, intersect, relative, round_up, whole
from bigcell.movie.movie import Movie
from bigcell.segmentation.source import Source
from bigcell.segmentation.survey import (
    PATCH,
    Levels,
    bin_voxels,
    describe_tiles,
    extreme_levels,
    find_levels,
    sample_tiles,
)

_WHOLE = 2**25  # voxels; a frame up to this size is read whole
# Of one round of samples. Further rounds are taken only while nothing but noise has been seen.
_READS, _VOXELS, _ROUNDS = 128, 2**26, 5
_LEAST_SIDE, _PLANES = 128, 8  # of a sample
# Multiples of these, modulo 1, fill a cube evenly however many are taken (Roberts' R3 sequence).
_STRIDES = 1.2207440846 ** -np.arange(1.0, 4)


@dataclass(frozen=True)
class _Sample:
    box: Box
    step: int  # between the planes of `means`
    means: NDArray[np.float32]  # of patches
    tiles: NDArray[np.float32]
    slab: NDArray[Any]  # neighbouring planes as they were read


@dataclass
class Scout:
    """Boxes and voxels count from the corner of the source's region."""

    source: Source
    t: int
    samples: list[_Sample] = field(default_factory=list)

    def search(self, hints: Iterable[Index] = ()) -> Index | None:
        """The busiest voxel seen, or None if all that was read is constant. `hints` are looked at first."""
        if math.prod(self.source.shape) <= _WHOLE:
            self._take(whole(self.source.shape), keep_all=True)
            return self._busiest()
        roi, blocks = self.source.roi, _sample_grid(self.source.movie)
        hinted = (tuple((np.add(hint, corner(roi)) // blocks.block).tolist()) for hint in hints)
        spread, seen = _spread(blocks, roi), set()
        reads = max(min(_READS, _VOXELS // math.prod(blocks.block)), 2)

        def take(indices: Iterable[Index]) -> None:
            for index in indices:
                box = intersect(blocks.box(index), roi)
                if index not in seen and 0 not in box_shape(box):
                    seen.add(index)
                    self._take(relative(box, roi))

        take(hinted)
        for attempt in range(_ROUNDS):
            take(islice(spread, reads))
            if self._sees_structure():
                break
            # Empty chunks have no file, and noise packs smaller than nuclei: so files show what samples miss.
            if attempt == 0 and (files := self.source.movie.stored_boxes(self.t)) is not None:
                inside = (box for box in (intersect(box, roi) for box in files) if 0 not in box_shape(box))
                spread = _in_turn([_spread(blocks, box) for box in islice(inside, reads * _ROUNDS)])
        return self._busiest()

    def levels(self, crop: NDArray[Any], bins: Index, min_max: bool) -> Levels:
        """As a run finds them: over the frame, so that a dim or empty crop is not stretched."""
        cleaned = self.source.median or self.source.background
        slabs = [] if cleaned else [sample.slab for sample in self.samples]
        if not (slabs and slabs[0].shape == self.source.shape):
            slabs.append(crop)
        binned = (bin_voxels(slab, bins) for slab in slabs)
        if min_max:
            return extreme_levels(np.array([(part.min(), part.max()) for part in binned]))
        tiles = [sample_tiles(describe_tiles(part)[1], (0, 0, 0), part.shape) for part in binned]
        return find_levels(np.concatenate(tiles), self.source.movie.dtype)

    def _take(self, box: Box, keep_all: bool = False) -> None:
        voxels = replace(self.source, median=None, background=None).read(self.t, box)
        step = -(-len(voxels) // (4 * _PLANES if keep_all else _PLANES))
        planes = voxels[step // 2 :: step]
        if planes.min() == planes.max():
            return
        means, tiles = describe_tiles(bin_voxels(planes, (1, 1, 1)))
        first = max(len(voxels) - _PLANES, 0) // 2
        slab = voxels if keep_all else voxels[first : first + _PLANES].copy()
        self.samples.append(_Sample(box, step, means, tiles.reshape(-1, tiles.shape[-1]), slab))

    def _lights(self) -> Iterator[NDArray[np.float32]]:
        """Of each sample's patches: 0 for background and noise, 1 for a typical nucleus or brighter."""
        levels = find_levels(np.concatenate([sample.tiles for sample in self.samples]), self.source.movie.dtype)
        for sample in self.samples:
            above = sample.means - np.float32(levels.low + 2 * levels.noise)
            yield (above / (levels.high - levels.low or 1)).clip(0, 1) ** 2

    def _sees_structure(self) -> bool:
        return bool(self.samples) and sum(float(light.sum()) for light in self._lights()) > 4

    def _busiest(self) -> Index | None:
        if not self.samples:
            return None
        sizes, candidates = self.source.movie.voxel_size, []
        for sample, light in zip(self.samples, self._lights(), strict=True):
            steps = np.array([sample.step, PATCH, PATCH])
            window = np.ceil(np.array([0.5, 1, 1]) * _LEAST_SIDE * sizes[2] / (steps * sizes)).astype(int)
            wide, near = (ndimage.uniform_filter(light, -(-window // part), mode="constant") for part in (1, 4))
            score = wide + 0.1 * near  # the second term puts light in the middle of the window
            best = (np.array(np.unravel_index(score.argmax(), score.shape)) + 0.5) * steps
            voxel = np.minimum(best.astype(int), np.subtract(box_shape(sample.box), 1)) + corner(sample.box)
            candidates.append((score.max(), tuple(voxel.tolist())))
        return max(candidates)[1]


def _sample_grid(movie: Movie) -> BlockGrid:
    """Whole chunks, since all of one is decoded anyway."""
    shape = movie.shape[1:]
    chunks = np.minimum(movie.chunks, shape).tolist()
    area = np.minimum(round_up((_LEAST_SIDE, _LEAST_SIDE), chunks[1:]), shape[1:]).tolist()
    depth = round_up([min(_PLANES, _VOXELS // _READS // math.prod(area))], chunks[:1])[0]
    return BlockGrid(shape, (min(depth, shape[0]), *area))


def _spread(blocks: BlockGrid, box: Box) -> Iterator[Index]:
    """Blocks that overlap `box`, from its middle on, each far from those before."""
    first = np.floor_divide(corner(box), blocks.block)
    counts = -(-np.add(corner(box), box_shape(box)) // blocks.block) - first
    seen: set[Index] = set()
    for turn in range(8 * math.prod(counts.tolist())):
        index = tuple((first + (0.5 + turn * _STRIDES) % 1 * counts).astype(int).tolist())
        if index not in seen:
            seen.add(index)
            yield index


def _in_turn(sequences: list[Iterator[Index]]) -> Iterator[Index]:
    while firsts := [index for sequence in sequences for index in islice(sequence, 1)]:
        yield from firsts
