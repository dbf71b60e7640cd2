"""What the tracker sees: each frame's objects, the movement in a region, and the objects that overlap it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from bigcell.blocks.grid import BlockGrid, Box, relative, shift
from bigcell.store.cells import Columns, places
from bigcell.store.measurements import Ruler
from bigcell.store.patches import Patches
from bigcell.tracking.paper.medians import median_positions
from bigcell.tracking.paper.movement import peak_shift

# Regions whose centres share such a block are cut from one read.
_BLOCK, _FLAT_BLOCK = (128, 384, 384), (1, 2048, 2048)


@dataclass(frozen=True)
class Objects:
    ids: NDArray[np.int64]
    positions: NDArray[np.float64]
    volumes: NDArray[np.float64]


@dataclass(frozen=True)
class LabelScene:
    """Labels as segmentation left them. Without an `image`, their foreground stands in for it."""

    patches: Patches
    ruler: Ruler
    image: Callable[[int, Box], NDArray[Any]] | None
    region: NDArray[np.int64]  # its edges
    dimensions: int
    threads: int

    def blocks(self, t: int) -> Iterator[tuple[Box, NDArray[Any]]]:
        store, read = self.patches.store, self.patches.original(t)
        grid = BlockGrid(store.levels[0].shape[1:], store.shard(0))
        boxes = map(grid.box, grid.indices(_box(self.ruler.region[0], self.ruler.region[1] + 1)))
        return ((box, read(box)) for box in boxes)

    def objects(self, t: int, rows: Columns) -> Objects:
        volumes = np.rint(rows["volume"] / np.prod(self.ruler.geometry.voxel_size))
        return Objects(rows["id"], median_positions(self.blocks(t), self.ruler.bounds(t, rows)), volumes)

    def shifts(self, t: int, centres: NDArray) -> NDArray:
        """From frame t - 1 to t. Where the movie says that its origin moved, the second crop moves with the sample."""
        geometry, shifts = self.ruler.geometry, np.zeros((len(centres), 3))
        offset = np.rint(geometry.to_voxels(t, geometry.origin(t - 1))).astype(np.int64)
        first, last = self.ruler.region
        with ThreadPoolExecutor(self.threads) as pool:
            for rows, outer, boxes in self._regions(centres, first - offset.clip(max=0), last - offset.clip(min=0)):
                before, after = self._picture(t - 1, outer), self._picture(t, shift(outer, offset.tolist()))
                shifts[rows] = list(pool.map(partial(_shift_within, before, after), boxes))
        return shifts + offset

    def candidates(self, t: int, centres: NDArray, objects: Objects) -> Iterator[tuple[int, NDArray]]:
        """The number of a region, and the rows of the objects that have a voxel in it."""
        read = self.patches.original(t)
        for rows, outer, boxes in self._regions(centres, *self.ruler.region):
            labels = read(outer)
            # A mask that is in a crop has a run that begins there, or reaches in through the crop's first column.
            begins = np.zeros(labels.shape, bool)
            np.not_equal(labels[..., 1:], labels[..., :-1], out=begins[..., 1:])
            for row, box in zip(rows.tolist(), boxes, strict=True):
                crop = labels[box]
                found = np.union1d(crop[begins[box]], crop[..., 0])
                yield row, found[found > 0].astype(np.int64) - 1

    def _picture(self, t: int, box: Box) -> NDArray[Any]:
        return self.image(t, box) if self.image else self.patches.original(t)(box) > 0

    def _regions(self, centres: NDArray, first: NDArray, last: NDArray) -> Iterator[tuple[NDArray, Box, list[Box]]]:
        """Groups of regions, cut to these voxels: their numbers, a box around them, and their boxes within that."""
        corners = np.ceil(centres - self.region / 2).astype(np.int64)
        starts, stops = np.maximum(corners, first), np.minimum(corners + self.region, last + 1)
        inside = np.flatnonzero((starts < stops).all(axis=1))
        blocks = centres[inside].clip(0) // (_BLOCK if self.dimensions == 3 else _FLAT_BLOCK)
        groups = np.unique(blocks, axis=0, return_inverse=True)[1]
        for group in np.unique(groups):
            rows = inside[groups == group]
            outer = _box(starts[rows].min(axis=0), stops[rows].max(axis=0))
            yield rows, outer, [relative(_box(starts[row], stops[row]), outer) for row in rows]


@dataclass(frozen=True)
class PointScene:
    """Balls, or discs, whose unit of length counts as a voxel. Nothing shows their movement."""

    region: NDArray[np.float64]
    dimensions: int

    def objects(self, t: int, rows: Columns) -> Objects:
        return Objects(rows["id"], places(rows), rows["volume"])

    def shifts(self, t: int, centres: NDArray) -> NDArray:
        return np.zeros_like(centres)

    def candidates(self, t: int, centres: NDArray, objects: Objects) -> Iterator[tuple[int, NDArray]]:
        volumes, half = objects.volumes, self.region / 2
        radii = np.cbrt(volumes * 3 / 4 / np.pi) if self.dimensions == 3 else np.sqrt(volumes / np.pi)
        tree, reach = cKDTree(objects.positions), half.max() + radii.max(initial=0)
        for row, centre in enumerate(centres):
            near = np.array(tree.query_ball_point(centre, reach, p=np.inf, return_sorted=True), np.int64)
            outside = (np.abs(objects.positions[near] - centre) - half).clip(0)
            yield row, near[np.linalg.norm(outside, axis=1) <= radii[near]]


Scene = LabelScene | PointScene


def _box(start: NDArray, stop: NDArray) -> Box:
    return tuple(map(slice, start.tolist(), stop.tolist()))


def _shift_within(before: NDArray, after: NDArray, box: Box) -> NDArray:
    return peak_shift(before[box], after[box])
