"""The watershed within one block.

The rule: order voxels by (value, index), and the edges between face neighbours by their worse voxel,
then their better one. Take the edges in that order, and join two regions unless both hold a seed. No
step depends on where blocks are cut.

A block makes the joins that it can prove, and hands the rest to `merge` as a small graph. It floods its
core with a halo of one voxel or more; a wider halo changes nothing but leaves less to the merge.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, box_shape, corner, relative
from bigcell.kernels import kernel

Ints = NDArray[np.int64]
Nodes = NDArray[np.int32]

# Columns of `BlockGraph.nodes`. They count core voxels only, so they add up over blocks.
VOLUME, SEED_VOLUME, FIRST_SEED, START, STOP = 0, 1, 2, slice(3, 6), slice(6, 9)
NO_SEED = np.iinfo(np.int64).max
MOST_WINDOW_VOXELS = 2**31 - 2


class BlockGraph(NamedTuple):
    """What the merge needs of a block. Node 0 is the background; voxels go by their index in the frame."""

    nodes: Ints
    seed_values: NDArray[Any]  # of each node, or 0
    edge_nodes: Nodes  # (edges, 2)
    edge_voxels: Ints  # (edges, 2): the worse voxel, then the better
    edge_values: NDArray[Any]  # their relief
    # Run-length coded nodes (face, start of run, node). Faces 0 to 2 are the core's first layer along each
    # axis; faces 3 to 5 are the layer after its last, which is the next block's first.
    faces: Ints


def flood_block(
    relief: NDArray[Any],
    mask: NDArray[np.bool_],
    seeds: NDArray[Any],
    core: Box,
    window: Box,
    shape: Index,
    smallest_seed: int = 1,
) -> tuple[Nodes, BlockGraph]:
    """The node of each core voxel, and the graph. The arrays hold `window` of a frame of `shape`.

    Touching voxels with the same value in `seeds` are one seed, unless it is 0.
    """
    relief, mask, seeds = (np.ascontiguousarray(a) for a in (relief, mask, seeds))
    inner = relative(core, window)
    start, stop = np.array([[part.start, part.stop] for part in inner]).T.copy()
    cut = np.array([[part.start > 0, part.stop < n] for part, n in zip(window, shape, strict=True)])

    basins, count = find_basins(relief, mask, seeds, cut)
    origin, frame = np.array(corner(window)), np.array(shape)
    table, seed_total, seed_voxel, is_open = _describe(basins, count, seeds, start, stop, cut, origin, frame)
    certain = seed_total >= smallest_seed
    voxels = _boundary_edges(basins, relief, certain)
    values = relief.ravel()[voxels]
    order = edge_order(voxels, values)
    voxels, values = voxels[order], values[order]
    pairs = basins.ravel()[voxels]
    node_of, kept, deferred = _join_certain(pairs, is_open | (seed_total > 0), certain)

    # Each edge is reported once, by the block that holds its first voxel.
    first = np.stack(np.unravel_index(voxels.min(axis=1), basins.shape), axis=1)
    deferred &= ((first >= start) & (first < stop)).all(axis=1)
    pairs, voxels, values = node_of[pairs[deferred]], voxels[deferred], values[deferred]
    _, best = np.unique(pairs.min(axis=1) * np.int64(len(kept)) + pairs.max(axis=1), return_index=True)
    coordinates = np.unravel_index(voxels[best], basins.shape)
    in_frame = np.ravel_multi_index([c + o for c, o in zip(coordinates, origin, strict=True)], shape)

    seed_values = np.where(seed_total[kept] > 0, seeds.ravel()[seed_voxel[kept]], seeds.dtype.type(0))
    nodes = combine_nodes(table, node_of, len(kept))
    graph = BlockGraph(
        nodes, seed_values, pairs[best], in_frame, values[best], _faces(basins, node_of, core, window)
    )
    return look_up(node_of, basins[inner]), graph


def edge_order(voxels: Ints, values: NDArray[Any]) -> NDArray[np.intp]:
    return np.lexsort((voxels[:, 1], values[:, 1], voxels[:, 0], values[:, 0]))


def _faces(basins: Nodes, node_of: Nodes, core: Box, window: Box) -> Ints:
    inner, runs = relative(core, window), [np.empty((0, 3), np.int64)]
    for axis, part in enumerate(inner):
        for face, layer in ((axis, part.start), (axis + 3, part.stop)):
            if 0 < layer < box_shape(window)[axis]:
                nodes = node_of[basins[(*inner[:axis], layer, *inner[axis + 1 :])]].ravel()
                starts = np.flatnonzero(np.diff(nodes, prepend=np.int32(-1)))
                runs.append(np.stack([np.full(len(starts), face), starts, nodes[starts]], axis=1))
    return np.concatenate(runs)


@kernel
def find_root(parents: Nodes, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@kernel
def look_up(table: NDArray[Any], keys: Nodes) -> NDArray[Any]:
    """`table[keys]` for a volume, without numpy's copy of the keys to 64 bits."""
    result = np.empty(keys.shape, table.dtype)
    for z in range(keys.shape[0]):
        for y in range(keys.shape[1]):
            source, target = keys[z, y], result[z, y]
            for x in range(len(source)):
                target[x] = table[np.uint32(source[x])]
    return result


@kernel
def _empty_nodes(count: int) -> Ints:
    nodes = np.zeros((count, 9), np.int64)
    for node in nodes:
        for column in range(FIRST_SEED, 6):
            node[column] = NO_SEED
    return nodes


@kernel
def combine_nodes(nodes: Ints, groups: Nodes, count: int) -> Ints:
    """The row of each group of nodes."""
    combined = _empty_nodes(count)
    for index in range(len(nodes)):
        node, group = nodes[index], combined[groups[index]]
        group[VOLUME] += node[VOLUME]
        group[SEED_VOLUME] += node[SEED_VOLUME]
        for column in range(FIRST_SEED, 6):
            group[column] = min(group[column], node[column])
        for column in range(6, 9):
            group[column] = max(group[column], node[column])
    return combined


@kernel
def _on_cut(cut: NDArray[np.bool_], axis: int, position: int, length: int) -> bool:
    return (cut[axis, 0] and position == 0) or (cut[axis, 1] and position == length - 1)


@kernel
def find_basins(
    relief: NDArray[Any], mask: NDArray[np.bool_], seeds: NDArray[Any], cut: NDArray[np.bool_]
) -> tuple[Nodes, int]:
    """Number, from 1, the regions that drain to one seed or one minimum.

    A voxel's edge to its best neighbour is its first in the order, so that join needs no sorting. Where
    the window is cut, the best neighbour may lie outside, so voxels there stay basins of their own.
    """
    depth, height, width = relief.shape
    value, inside, seed = relief.ravel(), mask.ravel(), seeds.ravel()
    plane = height * width
    parents = np.empty(value.size, np.int32)
    masked, found = np.empty(value.size + 1, np.int32), 0
    for z in range(depth):
        for y in range(height):
            row, first = z * plane + y * width, found
            for voxel in range(row, row + width):
                masked[np.uintp(found)] = voxel
                found += inside[np.uintp(voxel)]
            # A step past the edge is a step of 0, which finds nothing better.
            below, above = plane * (z > 0), plane * (z < depth - 1)
            north, south = width * (y > 0), width * (y < height - 1)
            cut_row = _on_cut(cut, 0, z, depth) or _on_cut(cut, 1, y, height)
            for voxel in masked[first:found]:
                x, here = voxel - row, np.uintp(voxel)
                west, east = int(x > 0), int(x < width - 1)
                if seed[here] != 0:
                    parents[here] = root = voxel
                    for step in (west, north, below):
                        other = np.uintp(voxel - step)
                        if step and seed[other] == seed[here] and inside[other]:
                            met = find_root(parents, voxel - step)
                            parents[max(root, met)] = min(root, met)
                            root = min(root, met)
                    continue
                best, lowest = here, value[here]
                for step in (west, north, below):
                    other = np.uintp(voxel - step)
                    better = inside[other] & (value[other] <= lowest) & (step > 0)
                    best, lowest = other if better else best, value[other] if better else lowest
                for step in (east, south, above):
                    other = np.uintp(voxel + step)
                    better = inside[other] & (value[other] < lowest)
                    best, lowest = other if better else best, value[other] if better else lowest
                parents[here] = here if cut_row or _on_cut(cut, 2, x, width) else best

    basins, count = np.zeros(value.size, np.int32), 1
    for voxel in masked[:found]:
        end = np.uintp(voxel)
        while basins[end] == 0 and parents[end] != end:
            end = np.uintp(parents[end])
        if basins[end] == 0:
            basins[end] = count
            count += 1
        end, basin = np.uintp(voxel), basins[end]
        while basins[end] == 0:
            basins[end] = basin
            end = np.uintp(parents[end])
    return basins.reshape(relief.shape), count


@kernel
def _describe(
    basins: Nodes,
    count: int,
    seeds: NDArray[Any],
    start: Ints,
    stop: Ints,
    cut: NDArray[np.bool_],
    origin: Ints,
    frame: Ints,
) -> tuple[Ints, Ints, Ints, NDArray[np.bool_]]:
    """Of each basin: its row, its seed voxels in the whole window, one of them, and whether it is cut."""
    depth, height, width = basins.shape
    table, is_open = _empty_nodes(count), np.zeros(count, np.bool_)
    seed_total, seed_voxel = np.zeros(count, np.int64), np.zeros(count, np.int64)
    changes = np.empty(width + 1, np.int64)
    for z in range(depth):
        for y in range(height):
            row, seed_row = basins[z, y], seeds[z, y]
            cut_row = _on_cut(cut, 0, z, depth) or _on_cut(cut, 1, y, height)
            core_row = start[0] <= z < stop[0] and start[1] <= y < stop[1]
            for run in range(find_runs(row, changes)):
                left, right = changes[run], changes[run + 1]
                basin = row[left]
                if basin == 0:
                    continue
                node = table[basin]
                is_open[basin] |= cut_row or _on_cut(cut, 2, left, width) or _on_cut(cut, 2, right - 1, width)
                for x in range(left, right):
                    if seed_row[x] != 0:
                        seed_total[basin] += 1
                        seed_voxel[basin] = (z * height + y) * width + x
                        if core_row and start[2] <= x < stop[2]:
                            if node[SEED_VOLUME] == 0:
                                node[FIRST_SEED] = (
                                    ((z + origin[0]) * frame[1] + y + origin[1]) * frame[2] + x + origin[2]
                                )
                            node[SEED_VOLUME] += 1
                left, right = max(left, start[2]), min(right, stop[2])
                if core_row and left < right:
                    node[VOLUME] += right - left
                    node[3], node[6] = min(node[3], z + origin[0]), z + origin[0] + 1
                    node[4], node[7] = min(node[4], y + origin[1]), max(node[7], y + origin[1] + 1)
                    node[5], node[8] = min(node[5], left + origin[2]), max(node[8], right + origin[2])
    return table, seed_total, seed_voxel, is_open


@kernel
def find_runs(row: NDArray[Any], starts: Ints) -> int:
    """Count the runs of equal values. `starts` receives where each begins, and then the row's length."""
    starts[0], runs = 0, 1
    for x in range(len(row) - 1):
        starts[np.uintp(runs)] = x + 1
        runs += row[x + 1] != row[x]
    starts[runs] = len(row)
    return runs


@kernel
def _boundary_edges(basins: Nodes, relief: NDArray[Any], certain: NDArray[np.bool_]) -> Ints:
    """The edges between basins, as (worse voxel, better voxel), but for those between two certain seeds."""
    depth, height, width = basins.shape
    flat, value, plane = basins.ravel(), relief.ravel(), height * width
    doubtful = ~certain
    doubtful[0] = False
    candidates = [voxel for voxel in range(flat.size) if doubtful[np.uint32(flat[voxel])]]
    edges, found = np.empty((6 * len(candidates), 2), np.int64), 0
    for voxel in candidates:
        z, y, x = voxel // plane, voxel % plane // width, voxel % width
        backward = (-plane * (z > 0), -width * (y > 0), -int(x > 0))
        for step in backward + (plane * (z < depth - 1), width * (y < height - 1), int(x < width - 1)):  # noqa: RUF005
            other = flat[voxel + step]
            if other != 0 and other != flat[voxel] and (step > 0 or certain[other]):
                low, high = voxel + min(step, 0), voxel + max(step, 0)
                edges[found, 0], edges[found, 1] = (low, high) if value[low] > value[high] else (high, low)
                found += 1
    return edges[:found]


@kernel
def _join_certain(
    pairs: Nodes, anchored: NDArray[np.bool_], certain: NDArray[np.bool_]
) -> tuple[Nodes, Ints, NDArray[np.bool_]]:
    """Join each region that has no seed and is not cut along its first edge, which no other block can undo.

    Returns the node of each basin, the basin that anchors each node, and the edges left for the merge.
    """
    parents = np.arange(len(anchored), dtype=np.int32)
    deferred = np.zeros(len(pairs), np.bool_)
    for edge in range(len(pairs)):
        a, b = find_root(parents, pairs[edge, 0]), find_root(parents, pairs[edge, 1])
        if not anchored[a]:
            parents[a] = b
        elif not anchored[b]:
            parents[b] = a
        else:
            deferred[edge] = a != b and not (certain[a] and certain[b])
    node_of, kept, count = np.zeros(len(anchored), np.int32), np.zeros(len(anchored), np.int64), 1
    for basin in range(1, len(anchored)):
        if anchored[basin]:
            node_of[basin], kept[count] = count, basin
            count += 1
    for basin in range(len(anchored)):
        node_of[basin] = node_of[find_root(parents, basin)]
    return node_of, kept[:count], deferred
