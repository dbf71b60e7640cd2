"""The frame-wide part of the watershed: unite what blocks share, then make the joins that they deferred."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Index
from bigcell.errors import InputError
from bigcell.kernels import kernel
from bigcell.segmentation.flood import BlockGraph
from bigcell.segmentation.nodes import (
    FIRST_SEED,
    SEED_VOLUME,
    Edges,
    Ints,
    Nodes,
    add_rows,
    empty_table,
    find_root,
    join_to_anchors,
)

MOST_NODES = 2**31 - 1


@dataclass(frozen=True)
class Merged:
    """Cells are numbered from 1 by their first seed voxel, so the numbers do not depend on the blocks."""

    tables: dict[Index, Nodes]  # for each block, the cell of each node, or 0
    cells: Ints  # a row like those of `BlockGraph.nodes` for each cell; row 0 is unused
    seed_values: NDArray[Any]


def merge_blocks(indices: Iterable[Index], graph_of: Callable[[Index], BlockGraph], smallest_seed: int = 1) -> Merged:
    """`indices` are in row-major order. Each graph is asked for twice, so that the nodes' rows are never all held."""
    spans, cell_of, seed_values = _number_cells(indices, graph_of, smallest_seed)
    cells = empty_table(len(seed_values))
    for index, span in spans.items():
        add_rows(graph_of(index).nodes, cell_of[span], cells)
    return Merged({index: cell_of[span] for index, span in spans.items()}, cells, seed_values)


def _number_cells(
    indices: Iterable[Index], graph_of: Callable[[Index], BlockGraph], smallest_seed: int
) -> tuple[dict[Index, slice], Nodes, NDArray[Any]]:
    """Where each block's nodes lie among the frame's, the cell of each node, and each cell's seed value."""
    spans: dict[Index, slice] = {}
    waiting: dict[tuple[Index, int], Ints] = {}
    shared, parts, total = [np.empty((0, 2), np.int32)], [], 0
    for index in indices:
        graph = graph_of(index)
        spans[index] = slice(total, total + len(graph.nodes))
        runs = graph.faces.copy()
        runs[:, 2] = np.where(runs[:, 2] > 0, runs[:, 2] + total, 0)
        for axis in range(3):
            if index[axis] > 0:
                shared.append(_same_voxels(waiting.pop((index, axis)), runs[runs[:, 0] == axis]))
            following = tuple(i + (a == axis) for a, i in enumerate(index))
            waiting[following, axis] = runs[runs[:, 0] == axis + 3]
        seeds = graph.nodes[:, SEED_VOLUME].clip(max=smallest_seed).astype(np.int32), graph.nodes[:, FIRST_SEED].copy()
        edges = graph.edge_nodes + np.int32(total), graph.edge_voxels, graph.edge_values
        parts.append((*seeds, graph.seed_values, *edges))
        total += len(graph.nodes)
    if total > MOST_NODES:
        raise InputError("A frame has over two billion cells, which is past the limit. Take a part with --roi.")
    seed_volumes, first_seeds, seed_values, pairs, voxels, values = map(np.concatenate, zip(*parts, strict=True))
    del parts

    parents = np.arange(total, dtype=np.int32)
    _unite(parents, np.concatenate(shared))
    seeded = np.bincount(parents, seed_volumes, total) >= smallest_seed
    # Seeds that are too small are dropped here, where their whole size is known.
    seed_nodes = np.flatnonzero(seeded[parents] & (seed_volumes > 0))
    seed_nodes = seed_nodes[np.argsort(first_seeds[seed_nodes])]
    join_to_anchors(parents, Edges(pairs, voxels, values), seeded)

    cell_of_root = np.zeros(total, np.int32)
    founders = _number_roots(parents, seed_nodes, cell_of_root)
    return spans, cell_of_root[parents], np.concatenate([np.zeros(1, seed_values.dtype), seed_values[founders]])


@kernel
def _number_roots(parents: Nodes, seed_nodes: Ints, cell_of_root: Nodes) -> Ints:
    """In the order of `seed_nodes`, whose head is overwritten with the first of each cell, and returned."""
    count = 0
    for node in seed_nodes:
        if cell_of_root[parents[node]] == 0:
            seed_nodes[count], count = node, count + 1
            cell_of_root[parents[node]] = count
    return seed_nodes[:count]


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
