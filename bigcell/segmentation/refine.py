"""Corrections that need the sizes of all a frame's cells: debris, and nuclei merged in z."""

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, whole
from bigcell.kernels import kernel
from bigcell.methods.distance import UNIT, Maps, flood_inputs, seed_score
from bigcell.models.settings import Thresholds
from bigcell.segmentation.basins import find_basins
from bigcell.segmentation.flood import flood_block
from bigcell.segmentation.nodes import START, STOP, VOLUME, Ints, Nodes, look_up
from bigcell.segmentation.merge import Merged, merge_blocks
from bigcell.segmentation.sizes import typical

# Model voxels along any axis. Anything longer is no pair of nuclei, and would make a task's memory unbounded.
_LONGEST = 64
_THRESHOLD_STEP = 0.1


def cell_box(cell: Ints) -> Box:
    return tuple(map(slice, cell[START].tolist(), cell[STOP].tolist()))


def depths(cells: Ints) -> Ints:
    return cells[:, STOP][:, 0] - cells[:, START][:, 0]


def drop_debris(merged: Merged, share: float) -> Merged:
    """Without the objects below `share` of the typical volume."""
    volumes = merged.cells[1:, VOLUME]
    if not len(volumes):
        return merged
    kept = np.concatenate([[True], volumes >= share * typical(volumes, np.cbrt(volumes))])
    numbers = ((np.cumsum(kept) - 1) * kept).astype(np.int32)
    tables = {index: numbers[table] for index, table in merged.tables.items()}
    return Merged(tables, merged.cells[kept], merged.seed_values[kept])


def merge_suspects(cells: Ints, factor: float) -> NDArray[np.intp]:
    """The cells above `factor` times the mean volume that are also taller than most."""
    if len(cells) < 2:
        return np.empty(0, np.intp)
    cells = cells[1:]
    large = cells[:, VOLUME] > factor * cells[:, VOLUME].mean()
    bounded = (cells[:, STOP] - cells[:, START]).max(axis=1) <= _LONGEST
    return np.flatnonzero(large & bounded & (depths(cells) > np.median(depths(cells)))) + 1


def split_in_z(maps: Maps, inside: NDArray[np.bool_], thresholds: Thresholds) -> Nodes | None:
    """Raise the seed threshold until a cell holds seeds above one another; then its parts, numbered from 1."""
    maps = np.ascontiguousarray(maps)
    seeds = _stacked_seeds(maps, inside, thresholds.seed, thresholds.smallest_seed)
    if not seeds.size:
        return None
    relief = flood_inputs(maps, thresholds.mask, thresholds.seed)[0]
    return _flood_whole(relief, inside, seeds, thresholds.smallest_seed, 0.0)[0]


def label_volume(maps: Maps, thresholds: Thresholds) -> Nodes:
    """From maps to labels in one block, with the steps that a run takes block by block."""
    inputs = flood_inputs(maps, thresholds.mask, thresholds.seed)
    labels, cells = _flood_whole(*inputs, thresholds.smallest_seed, thresholds.debris)
    count = len(cells) - 1
    for label in merge_suspects(cells, thresholds.split):
        box = cell_box(cells[label])
        parts = split_in_z(maps[:, *box], labels[box] == label, thresholds)
        if parts is not None:
            labels[box][parts > 1] = parts[parts > 1] + (count - 1)
            count += parts.max() - 1
    return labels


def _flood_whole(
    relief: NDArray[np.int16],
    mask: NDArray[np.bool_],
    seeds: NDArray[np.uint8],
    smallest_seed: int,
    debris: float,
) -> tuple[Nodes, Ints]:
    box, index = whole(relief.shape), (0, 0, 0)
    nodes, graph = flood_block(relief, mask, seeds, box, box, relief.shape, smallest_seed)
    merged = drop_debris(merge_blocks([(index, graph)], smallest_seed), debris)
    return look_up(merged.tables[index], nodes), merged.cells


@kernel
def _stacked_seeds(
    maps: Maps, inside: NDArray[np.bool_], threshold: float, smallest: int
) -> NDArray[np.uint8]:
    """The seeds at the first threshold that gives two, centred two planes or more apart; else no array."""
    _, height, width = inside.shape
    score, above = np.zeros(inside.shape, np.int16), np.zeros(inside.shape, np.bool_)
    voxels, cell, neighbour = np.empty(inside.size, np.int32), maps[0].ravel(), maps[1].ravel()
    scores, flags, uncut = score.ravel(), above.ravel(), np.zeros((3, 2), np.bool_)
    for voxel, within in enumerate(inside.ravel()):
        scores[voxel] = max(seed_score(cell[voxel], neighbour[voxel]), 0) * within
    threshold += _THRESHOLD_STEP
    while threshold < 0.9:
        found = 0
        for voxel in range(len(scores)):
            flags[voxel], voxels[found] = scores[voxel] > threshold * UNIT, voxel
            found += flags[voxel]
        seeds = np.zeros(inside.shape, np.int32)
        count = find_basins(score, above, above.view(np.uint8), voxels[:found], uncut, seeds, np.empty(found, np.int32))
        sizes, heights = np.zeros(count), np.zeros(count)
        for voxel in voxels[:found]:
            sizes[seeds.flat[voxel]] += 1
            heights[seeds.flat[voxel]] += voxel // (height * width)
        lowest, highest = np.inf, -np.inf
        for seed in range(1, count):
            if sizes[seed] >= smallest:
                lowest, highest = min(lowest, heights[seed] / sizes[seed]), max(highest, heights[seed] / sizes[seed])
        if highest - lowest >= 2:
            return above.view(np.uint8)
        threshold += _THRESHOLD_STEP
    return np.zeros((0, 0, 0), np.uint8)
