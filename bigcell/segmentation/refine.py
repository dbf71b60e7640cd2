"""From maps to cells: the flood, and the corrections that need a whole frame (debris, nuclei merged in z)."""

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, relative, whole
from bigcell.kernels import kernel
from bigcell.methods.distance import UNIT, Maps, flood_inputs, seed_score
from bigcell.models.settings import Thresholds
from bigcell.segmentation.basins import find_basins
from bigcell.segmentation.flood import BlockGraph, flood_block
from bigcell.segmentation.merge import Merged, merge_blocks
from bigcell.segmentation.nodes import PEAK, START, STOP, VOLUME, Ints, Nodes, look_up
from bigcell.segmentation.sizes import sampled, typical

# Model voxels along any axis. Anything longer is no pair of nuclei, and would make a task's memory unbounded.
_LONGEST, _LONGEST_UNSCALED = 64, 256
_THRESHOLD_STEP = 0.1
_ONLY_BLOCK = (0, 0, 0)


def cell_box(cell: Ints) -> Box:
    return tuple(map(slice, cell[START].tolist(), cell[STOP].tolist()))


def depths(cells: Ints) -> Ints:
    return cells[:, STOP][:, 0] - cells[:, START][:, 0]


def flood_maps(maps: Maps, thresholds: Thresholds, core: Box, window: Box, shape: Index) -> tuple[Nodes, BlockGraph]:
    """`flood_block` on the maps of `window`."""
    inputs = flood_inputs(maps, thresholds.mask, thresholds.seed)
    nodes, graph = flood_block(*inputs, core, window, shape, thresholds.smallest_seed)
    _find_peaks(nodes, maps[0][relative(core, window)], int(thresholds.seed * UNIT), graph.nodes)
    return nodes, graph


@kernel
def _find_peaks(nodes: Nodes, cell: Maps, least: int, table: Ints) -> None:
    for z in range(nodes.shape[0]):
        for y in range(nodes.shape[1]):
            for x in range(nodes.shape[2]):
                if cell[z, y, x] > least:
                    table[nodes[z, y, x], PEAK] = max(table[nodes[z, y, x], PEAK], cell[z, y, x])


def drop_debris(merged: Merged, thresholds: Thresholds) -> Merged:
    """Without the objects that the network doubts, and those far below the frame's typical volume. Spoils `merged`."""
    volumes, kept = merged.cells[:, VOLUME], merged.cells[:, PEAK] >= thresholds.peak * UNIT
    kept[0] = False
    if kept.any():
        sample = volumes[kept][sampled(kept.sum())]
        kept &= volumes >= thresholds.debris * typical(sample, np.cbrt(sample))
    kept[0] = True
    numbers = ((np.cumsum(kept) - 1) * kept).astype(np.int32)
    tables = {index: numbers[table] for index, table in merged.tables.items()}
    return Merged(tables, _compact(merged.cells, kept), merged.seed_values[kept])


@kernel
def _compact(rows: Ints, kept: NDArray[np.bool_]) -> Ints:
    """`rows[kept]`, in the place of `rows`: a copy would double the largest table of a frame."""
    count = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            rows[count, column] = rows[row, column]
        count += kept[row]
    return rows[:count]


def merge_suspects(cells: Ints, thresholds: Thresholds) -> NDArray[np.intp]:
    """The cells of a volume that are well above the mean, and taller than most if that is asked for."""
    if len(cells) < 2 or thresholds.split is None:
        return np.empty(0, np.intp)
    cells = cells[1:]
    large = cells[:, VOLUME] > thresholds.split * cells[:, VOLUME].mean()
    rows = np.flatnonzero(large & (depths(cells) > (np.median(depths(cells)) if thresholds.stacked else 1)))
    longest = _LONGEST if thresholds.stacked else _LONGEST_UNSCALED
    return rows[(cells[rows, STOP] - cells[rows, START]).max(axis=1) <= longest] + 1


def split_in_z(maps: Maps, inside: NDArray[np.bool_], thresholds: Thresholds) -> Nodes | None:
    """Raise the seed threshold until a cell holds several seeds; then its parts, numbered from 1."""
    maps = np.ascontiguousarray(maps)
    seeds = _several_seeds(maps, inside, thresholds.seed, thresholds.smallest_seed, 2 * thresholds.stacked)
    if not seeds.size:
        return None
    relief, box = flood_inputs(maps, thresholds.mask, thresholds.seed)[0], whole(inside.shape)
    nodes, graph = flood_block(relief, inside, seeds, box, box, inside.shape, thresholds.smallest_seed)
    return look_up(merge_blocks([_ONLY_BLOCK], lambda _: graph, thresholds.smallest_seed).tables[_ONLY_BLOCK], nodes)


def label_volume(maps: Maps, thresholds: Thresholds) -> Nodes:
    """From maps to labels in one block, with the steps that a run takes block by block."""
    box = whole(maps.shape[1:])
    nodes, graph = flood_maps(maps, thresholds, box, box, maps.shape[1:])
    merged = drop_debris(merge_blocks([_ONLY_BLOCK], lambda _: graph, thresholds.smallest_seed), thresholds)
    labels, cells = look_up(merged.tables[_ONLY_BLOCK], nodes), merged.cells
    count = len(cells) - 1
    for label in merge_suspects(cells, thresholds):
        box = cell_box(cells[label])
        parts = split_in_z(maps[:, *box], labels[box] == label, thresholds)
        if parts is not None:
            labels[box][parts > 1] = parts[parts > 1] + (count - 1)
            count += parts.max() - 1
    return labels


@kernel
def _several_seeds(
    maps: Maps, inside: NDArray[np.bool_], threshold: float, smallest: int, apart: int
) -> NDArray[np.uint8]:
    """The seeds at the first threshold that gives two, centred so many planes `apart` or more; else no array."""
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
        if highest - lowest >= apart and (sizes[1:] >= smallest).sum() > 1:
            return above.view(np.uint8)
        threshold += _THRESHOLD_STEP
    return np.zeros((0, 0, 0), np.uint8)
