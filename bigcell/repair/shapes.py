"""Cells as lists of voxels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bigcell.blocks.grid import BlockGrid, Box, Index, corner, intersect, relative
from bigcell.store.patches import Reader, Voxels


def read_cells(read: Reader, chunks: BlockGrid, labels: NDArray[np.int64], bounds: NDArray[np.int64]) -> list[Voxels]:
    parts: list[list[Voxels]] = [[] for _ in labels]
    for cell, box, values in _by_chunk(read, chunks, bounds):
        parts[cell].append(np.argwhere(values == labels[cell]) + corner(box))
    return [np.concatenate(cell) for cell in parts]


def read_light(read: Reader, chunks: BlockGrid, cells: Sequence[Voxels]) -> NDArray[np.float64]:
    """Each cell's sum and maximum, of the values that are finite."""
    light = np.tile([0, np.nan], (len(cells), 1))
    for cell, box, values in _by_chunk(read, chunks, bounds_of(cells)):
        voxels = cells[cell] - corner(box)
        found = values[tuple(voxels[((voxels >= 0) & (voxels < values.shape)).all(axis=1)].T)].astype(np.float64)
        found = found[np.isfinite(found)]
        light[cell] = light[cell, 0] + found.sum(), np.fmax.reduce(found, initial=light[cell, 1])
    return light


def bounds_of(cells: Sequence[Voxels]) -> NDArray[np.int64]:
    return np.array([[*voxels.min(axis=0), *voxels.max(axis=0)] for voxels in cells])


def _by_chunk(read: Reader, chunks: BlockGrid, bounds: NDArray[np.int64]) -> Iterator[tuple[int, Box, NDArray[Any]]]:
    """The parts of each cell's box with their values. No chunk is decoded twice."""
    wanted: dict[Index, dict[int, Box]] = defaultdict(dict)
    for cell, ends in enumerate(bounds.tolist()):
        box = tuple(slice(first, last + 1) for first, last in zip(ends[:3], ends[3:], strict=True))
        for index in chunks.indices(box):
            wanted[index][cell] = intersect(box, chunks.box(index))
    for _, boxes in sorted(wanted.items()):
        axes = zip(*boxes.values(), strict=True)
        around = tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in axes)
        values = read(around)
        for cell, box in boxes.items():
            yield cell, box, values[relative(box, around)]


def touch(a: Voxels, b: Voxels) -> bool:
    """With a voxel between them at most, as a dark contact leaves."""
    return bool(KDTree(a).query(b, distance_upper_bound=2.1)[0].min() < np.inf)


def cut_off(points: NDArray[np.float64], direction: NDArray[np.float64], share: float) -> NDArray[np.bool_] | None:
    """Which points make up the nucleus that lies in `direction` from their centre; None if it lies outside.

    Two nuclei side by side are longest along the line between them, so the cut is across that axis.
    """
    offsets = points - points.mean(axis=0)
    spread, axes = np.linalg.eigh(offsets.T @ offsets / len(points))
    if np.linalg.norm(offsets - direction, axis=1).min() > 0.5 * np.sqrt(spread[-1]):
        return None
    axis = axes[:, -1] * np.sign(axes[:, -1] @ direction)
    if abs(axis @ direction) <= 0.5 * np.linalg.norm(direction):
        axis = direction
    along = offsets @ axis
    part = along > np.quantile(along, 1 - share)
    return part if part.any() else None
