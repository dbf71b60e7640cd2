"""The voxel loops of the watershed: basins, their extents, and the edges between them.

They visit only the masked voxels. Large arrays are made by NumPy, whose huge pages are several times
cheaper to touch than what a kernel allocates.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.kernels import kernel
from bigcell.segmentation.nodes import FIRST_SEED, SEED_VOLUME, VOLUME, Ints, Nodes, find_root

Flags = NDArray[np.bool_]


def masked_voxels(mask: Flags) -> Nodes:
    """Their flat indices, in order."""
    voxels = np.empty(np.count_nonzero(mask) + 1, np.int32)
    flat = mask.ravel().view(np.uint8)
    _list_voxels(flat, flat[: flat.size // 8 * 8].view(np.uint64), voxels)
    return voxels[:-1]


@kernel
def _list_voxels(flat: NDArray[np.uint8], words: NDArray[np.uint64], voxels: Nodes) -> None:
    found = 0
    for word in range(len(words)):
        if words[word]:
            for offset in range(8):
                voxels[np.uintp(found)] = 8 * word + offset
                found += flat[np.uintp(8 * word + offset)] != 0
    for voxel in range(8 * len(words), len(flat)):
        voxels[found] = voxel
        found += flat[voxel] != 0


@kernel
def find_basins(
    relief: NDArray[Any], mask: Flags, seeds: NDArray[Any], voxels: Nodes, cut: Flags, basins: Nodes, spare: Nodes
) -> int:
    """Number, from 1, the regions that drain to one seed or one minimum. Returns the last number plus one.

    A voxel's edge to its best neighbour is its first in the order, so that join needs no sorting. Where
    the window is `cut` (axis, side), the best neighbour may lie outside, so voxels there stay on their own.
    `basins` must be zero, and `spare` as long as `voxels`.
    """
    depth, height, width = relief.shape
    value, inside, seed, parents = relief.ravel(), mask.ravel(), seeds.ravel(), basins.ravel()
    steps, first = np.zeros(width, np.int32), 0
    while first < len(voxels):
        line = voxels[first] // width
        z, y, row, last = line // height, line % height, line * width, first
        while last < len(voxels) and voxels[last] < row + width:
            last += 1
        # A step past the edge is a step of 0, which finds nothing better.
        below, above = height * width * (z > 0), height * width * (z < depth - 1)
        north, south = width * (y > 0), width * (y < height - 1)
        if (
            (cut[0, 0] and not below)
            or (cut[0, 1] and not above)
            or (cut[1, 0] and not north)
            or (cut[1, 1] and not south)
        ):
            steps[:] = 0
        else:
            left, right = max(voxels[first] - row, 1), min(voxels[last - 1] - row + 1, width - 1)
            for start, stop, west, east in (
                (left, right, 1, 1),
                (0, 1, 0, int(width > 1)),
                (max(width - 1, 1), width, 1, 0),
            ):
                _descend(value, inside, row + start, (-below, -north, -west, east, south, above), steps[start:stop])
            steps[0] *= not cut[2, 0]
            steps[-1] *= not cut[2, 1]
        for voxel in voxels[first:last]:
            here = np.uintp(voxel)
            parents[here] = voxel + steps[np.uintp(voxel - row)]
            if seed[here] != 0:
                parents[here] = root = voxel
                for step in (int(voxel > row), north, below):
                    other = np.uintp(voxel - step)
                    if step and seed[other] == seed[here] and inside[other]:
                        met = find_root(parents, voxel - step)
                        parents[max(root, met)] = min(root, met)
                        root = min(root, met)
        first = last

    # Sweeps without branches bring nearly every voxel to its root, more cheaply than following each path.
    for sweep in range(3):
        for index in range(len(voxels)):
            here = np.uintp(voxels[np.uintp(len(voxels) - 1 - index if sweep == 1 else index)])
            parents[here] = parents[np.uintp(parents[np.uintp(parents[here])])]
    for index in range(len(voxels)):
        spare[index] = find_root(parents, parents[np.uintp(voxels[index])])
    count = 1
    for index in range(len(voxels)):
        if spare[index] == voxels[index]:
            parents[voxels[index]] = count
            count += 1
    for index in range(len(voxels)):
        parents[np.uintp(voxels[index])] = parents[np.uintp(spare[index])]
    return count


@kernel
def _descend(value: NDArray[Any], inside: Flags, start: int, neighbours: tuple[int, ...], steps: Nodes) -> None:
    """The step to the best neighbour, or 0, along part of a row. Neighbours come in order of their index."""
    a, b, c, d, e, f = neighbours
    for x in range(len(steps)):
        here = start + x
        step, lowest = 0, value[np.uintp(here)]
        for offset in (c, b, a):
            other = value[np.uintp(here + offset)]
            better = inside[np.uintp(here + offset)] & (other <= lowest) & (offset != 0)
            step, lowest = offset if better else step, other if better else lowest
        for offset in (d, e, f):
            other = value[np.uintp(here + offset)]
            better = inside[np.uintp(here + offset)] & (other < lowest)
            step, lowest = offset if better else step, other if better else lowest
        steps[x] = step


@kernel
def describe_basins(
    basins: Nodes, seeds: NDArray[Any], voxels: Nodes, core: Ints, cut: Flags, origin: Ints, frame: Ints, table: Ints
) -> tuple[Ints, Ints, Flags]:
    """Fill in each basin's row. Returns its seed voxels in the whole window, one of them, and if it is cut."""
    depth, height, width = basins.shape
    flat, seed = basins.ravel(), seeds.ravel()
    seed_total, seed_voxel = np.zeros(len(table), np.int64), np.zeros(len(table), np.int64)
    is_cut = np.zeros(len(table), np.bool_)
    index, row, z, y = 0, -width, 0, 0
    while index < len(voxels):
        first = voxels[index]
        if first >= row + width:
            line = first // width
            row, z, y = line * width, line // height, line % height
        basin, end, seeded = flat[first], first, 0
        while end < row + width and flat[np.uintp(end)] == basin:
            seeded += seed[np.uintp(end)] != 0
            end += 1
        index += end - first
        left, right = first - row, end - row
        is_cut[basin] |= (cut[0, 0] & (z == 0)) | (cut[1, 0] & (y == 0)) | (cut[2, 0] & (left == 0))
        is_cut[basin] |= (
            (cut[0, 1] & (z == depth - 1)) | (cut[1, 1] & (y == height - 1)) | (cut[2, 1] & (right == width))
        )
        if seeded and not seed_total[basin]:
            seed_voxel[basin] = _first_seed(seed, first)
        seed_total[basin] += seeded
        if left < core[2, 0] or right > core[2, 1]:
            left, right, seeded = max(left, core[2, 0]), min(right, core[2, 1]), 0
            for x in range(left, right):
                seeded += seed[row + x] != 0
        if left < right and core[0, 0] <= z < core[0, 1] and core[1, 0] <= y < core[1, 1]:
            k, j = z + origin[0], y + origin[1]
            if seeded and not table[basin, SEED_VOLUME]:
                table[basin, FIRST_SEED] = (
                    (k * frame[1] + j) * frame[2] + _first_seed(seed, row + left) - row + origin[2]
                )
            table[basin, SEED_VOLUME] += seeded
            table[basin, VOLUME] += right - left
            table[basin, 3], table[basin, 6] = min(table[basin, 3], k), k + 1
            table[basin, 4], table[basin, 7] = min(table[basin, 4], j), max(table[basin, 7], j + 1)
            table[basin, 5] = min(table[basin, 5], left + origin[2])
            table[basin, 8] = max(table[basin, 8], right + origin[2])
    return seed_total, seed_voxel, is_cut


@kernel
def _first_seed(seed: NDArray[Any], voxel: int) -> int:
    while seed[voxel] == 0:
        voxel += 1
    return voxel


def boundary_edges(basins: Nodes, relief: NDArray[Any], voxels: Nodes, certain: Flags, core: Ints) -> Ints:
    """Rows of (worse voxel, better voxel, owned) for the edges between basins that are not both `certain`.

    An edge is owned if its first voxel lies in the core, so each edge of the frame has one owner.
    """
    doubtful = np.empty(len(voxels) + 1, np.int32)
    doubtful = doubtful[: _list_doubtful(basins.ravel(), voxels, certain, doubtful)]
    edges = np.empty((6 * len(doubtful), 3), np.int64)
    return edges[: _list_edges(basins, relief, doubtful, certain, core, edges)]


@kernel
def _list_doubtful(basins: Nodes, voxels: Nodes, certain: Flags, doubtful: Nodes) -> int:
    found = 0
    for voxel in voxels:
        doubtful[np.uintp(found)] = voxel
        found += not certain[np.uintp(basins[np.uintp(voxel)])]
    return found


@kernel
def _list_edges(basins: Nodes, relief: NDArray[Any], doubtful: Nodes, certain: Flags, core: Ints, edges: Ints) -> int:
    depth, height, width = basins.shape
    flat, value, found = basins.ravel(), relief.ravel(), 0
    for voxel in doubtful:
        line = voxel // width
        z, y, x = line // height, line % height, voxel - line * width
        for dz, dy, dx in ((-1, 0, 0), (0, -1, 0), (0, 0, -1), (0, 0, 1), (0, 1, 0), (1, 0, 0)):
            if not (0 <= z + dz < depth and 0 <= y + dy < height and 0 <= x + dx < width):
                continue
            step = (dz * height + dy) * width + dx
            other = flat[voxel + step]
            if other != 0 and other != flat[voxel] and (step > 0 or certain[other]):
                low, high = voxel + min(step, 0), voxel + max(step, 0)
                edges[found, 0], edges[found, 1] = (low, high) if value[low] > value[high] else (high, low)
                k, j, i = z + min(dz, 0), y + min(dy, 0), x + min(dx, 0)
                edges[found, 2] = (
                    core[0, 0] <= k < core[0, 1] and core[1, 0] <= j < core[1, 1] and core[2, 0] <= i < core[2, 1]
                )
                found += 1
    return found


@kernel
def renumber(basins: Nodes, voxels: Nodes, numbers: Nodes) -> None:
    for voxel in voxels:
        basins[np.uintp(voxel)] = numbers[np.uintp(basins[np.uintp(voxel)])]
