"""The frame-wide part of the watershed: unite what blocks share, then make the joins that they deferred."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Index
from bigcell.kernels import kernel
from bigcell.segmentation.flood import BlockGraph
from bigcell.segmentation.nodes import (
    FIRST_SEED,
    SEED_VOLUME,
    Edges,
    Ints,
    Nodes,
    combine_rows,
    find_root,
    join_to_anchors,
)


@dataclass(frozen=True)
class Merged:
    """Cells are numbered from 1 by their first seed voxel, so the numbers do not depend on the blocks."""

    tables: dict[Index, Nodes]  # for each block, the cell of each node, or 0
    cells: Ints  # a row like those of `BlockGraph.nodes` for each cell; row 0 is unused
    seed_values: NDArray[Any]


def merge_blocks(graphs: Iterable[tuple[Index, BlockGraph]], smallest_seed: int = 1) -> Merged:
    """`graphs` come in row-major order of their blocks, and may be read one at a time."""
    spans: dict[Index, slice] = {}
    waiting: dict[tuple[Index, int], Ints] = {}
    shared, parts, total = [np.empty((0, 2), np.int32)], [], 0
    for index, graph in graphs:
        spans[index] = slice(total, total + len(graph.nodes))
        runs = graph.faces.copy()
        runs[:, 2] = np.where(runs[:, 2] > 0, runs[:, 2] + total, 0)
        for axis in range(3):
            if index[axis] > 0:
                shared.append(_same_voxels(waiting.pop((index, axis)), runs[runs[:, 0] == axis]))
            following = tuple(i + (a == axis) for a, i in enumerate(index))
            waiting[following, axis] = runs[runs[:, 0] == axis + 3]
        parts.append(graph._replace(edge_nodes=graph.edge_nodes + np.int32(total))[:-1])
        total += len(graph.nodes)
    nodes, seed_values, pairs, voxels, values = map(np.concatenate, zip(*parts, strict=True))
    del parts

    parents = np.arange(total, dtype=np.int32)
    _unite(parents, np.concatenate(shared))
    seeded = np.bincount(parents, nodes[:, SEED_VOLUME], total) >= smallest_seed
    # Seeds that are too small are dropped here, where their whole size is known.
    seed_nodes = np.flatnonzero(seeded[parents] & (nodes[:, SEED_VOLUME] > 0))
    seed_nodes = seed_nodes[np.argsort(nodes[seed_nodes, FIRST_SEED])]
    join_to_anchors(parents, Edges(pairs, voxels, values), seeded)

    _, first = np.unique(parents[seed_nodes], return_index=True)
    founders = seed_nodes[np.sort(first)]
    cell_of_root = np.zeros(total, np.int32)
    cell_of_root[parents[founders]] = np.arange(1, len(founders) + 1)
    cell_of = cell_of_root[parents]
    return Merged(
        {index: cell_of[span] for index, span in spans.items()},
        combine_rows(nodes, cell_of, len(founders) + 1),
        np.concatenate([np.zeros(1, seed_values.dtype), seed_values[founders]]),
    )


def _same_voxels(a: Ints, b: Ints) -> Nodes:
    """The pairs of nodes that two run-length codings of one layer give to the same voxel."""
    starts = np.concatenate([a[:, 1], b[:, 1]])
    first, second = (runs[np.searchsorted(runs[:, 1], starts, side="right") - 1, 2] for runs in (a, b))
    return np.stack([first, second], axis=1)[(first > 0) & (second > 0)].astype(np.int32)


@kernel
def _unite(parents: Nodes, pairs: Nodes) -> None:
    """Leaves every node pointing at its root."""
    for pair in range(len(pairs)):
        parents[find_root(parents, pairs[pair, 0])] = find_root(parents, pairs[pair, 1])
    for node in range(len(parents)):
        parents[node] = find_root(parents, node)
