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

from bigcell.blocks.grid import Box, Index, corner, relative
from bigcell.segmentation.basins import boundary_edges, describe_basins, find_basins, masked_voxels, renumber
from bigcell.segmentation.nodes import (
    Edges,
    Ints,
    Nodes,
    combine_rows,
    empty_table,
    first_of_each_pair,
    join_to_anchors,
)

MOST_WINDOW_VOXELS = 2**31 - 2


class BlockGraph(NamedTuple):
    """What the merge needs of a block. Node 0 is the background; voxels go by their index in the frame."""

    nodes: Ints
    seed_values: NDArray[Any]  # of each node, or 0
    edge_nodes: Nodes
    edge_voxels: Ints
    edge_values: NDArray[Any]
    # Run-length coded nodes (face, start of run, node). Faces 0 to 2 are the core's first layer along each
    # axis; faces 3 to 5 are the layer after its last, which is the next block's first.
    faces: Ints


def empty_graph() -> BlockGraph:
    """Of a block of maps with nothing in the mask."""
    pairs, faces = np.empty((0, 2), np.int32), np.array([[face, 0, 0] for face in range(6)])
    return BlockGraph(
        empty_table(1), np.zeros(1, np.uint8), pairs, pairs.astype(np.int64), pairs.astype(np.int16), faces
    )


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
    relief, mask, seeds = (np.require(array, requirements=["C", "W"]) for array in (relief, mask, seeds))
    inner, origin = relative(core, window), np.array(corner(window))
    limits = np.array([[part.start, part.stop] for part in inner])
    cut = np.array([[part.start > 0, part.stop < n] for part, n in zip(inner, relief.shape, strict=True)])

    voxels, basins = masked_voxels(mask), np.zeros(relief.shape, np.int32)
    table = empty_table(find_basins(relief, mask, seeds, voxels, cut, basins, np.empty_like(voxels)))
    seed_total, seed_voxel, is_cut = describe_basins(basins, seeds, voxels, limits, cut, origin, np.array(shape), table)
    certain = seed_total >= smallest_seed
    found = boundary_edges(basins, relief, voxels, certain, limits)
    ends, owned = found[:, :2].copy(), found[:, 2] != 0
    edges = Edges(basins.ravel()[ends], ends, relief.ravel()[ends])

    # A region with no seed that the window does not cut has all its edges here, so its join is final.
    anchored, roots = is_cut | (seed_total > 0), np.arange(len(table), dtype=np.int32)
    join_to_anchors(roots, edges, anchored)
    kept = np.concatenate([[0], np.flatnonzero(anchored)])
    node_of = (np.cumsum(anchored, dtype=np.int32) * anchored)[roots]
    renumber(basins.ravel(), voxels, node_of)

    a, b = roots[edges.nodes].T
    deferred = np.flatnonzero(owned & (a != b) & ~(certain[a] & certain[b]))
    edges = Edges(node_of[edges.nodes[deferred]], ends[deferred], edges.values[deferred])
    first = first_of_each_pair(edges, len(kept))
    edges = Edges(edges.nodes[first], edges.voxels[first], edges.values[first])
    coordinates = np.unravel_index(edges.voxels, basins.shape)
    in_frame = np.ravel_multi_index([c + o for c, o in zip(coordinates, origin, strict=True)], shape)

    seed_values = np.where(seed_total[kept] > 0, seeds.ravel()[seed_voxel[kept]], seeds.dtype.type(0))
    nodes = combine_rows(table, node_of, len(kept))
    return basins[inner], BlockGraph(nodes, seed_values, edges.nodes, in_frame, edges.values, _faces(basins, inner))


def _faces(nodes: Nodes, inner: Box) -> Ints:
    runs = [np.empty((0, 3), np.int64)]
    for axis, part in enumerate(inner):
        for face, layer in ((axis, part.start), (axis + 3, part.stop)):
            if 0 < layer < nodes.shape[axis]:
                values = nodes[(*inner[:axis], layer, *inner[axis + 1 :])].ravel()
                starts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
                runs.append(np.stack([np.full(len(starts), face), starts, values[starts]], axis=1))
    return np.concatenate(runs)
