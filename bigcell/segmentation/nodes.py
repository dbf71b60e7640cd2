"""Regions as the nodes of a graph, and the joins between them. Blocks and the merge share these."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigcell.kernels import kernel

Ints = NDArray[np.int64]
Nodes = NDArray[np.int32]

# Columns of a table of nodes. A block counts only its core's voxels, so they add up over blocks.
VOLUME, SEED_VOLUME, FIRST_SEED, START, STOP = 0, 1, 2, slice(3, 6), slice(6, 9)
PEAK = 9  # the highest cell distance, which says how sure the network is; left at 0 by the watershed itself


class Edges(NamedTuple):
    """Each array is (edges, 2), with the worse of the two voxels first."""

    nodes: Nodes
    voxels: Ints
    values: NDArray[Any]


def empty_table(count: int) -> Ints:
    table = np.zeros((count, PEAK + 1), np.int64)
    table[:, FIRST_SEED] = table[:, START] = np.iinfo(np.int64).max
    return table


def combine_rows(table: Ints, groups: Nodes, count: int) -> Ints:
    """The row of each group of nodes."""
    combined = empty_table(count)
    add_rows(table, groups, combined)
    return combined


@kernel
def add_rows(table: Ints, groups: Nodes, combined: Ints) -> None:
    for node in range(len(table)):
        for column in range(PEAK + 1):
            a, b = combined[groups[node], column], table[node, column]
            combined[groups[node], column] = a + b if column < FIRST_SEED else min(a, b) if column < 6 else max(a, b)


def look_up(table: NDArray[Any], keys: Nodes, result: NDArray[Any] | None = None) -> NDArray[Any]:
    """`table[keys]` for a volume, without NumPy's copy of the keys to 64 bits."""
    result = np.empty(keys.shape, table.dtype) if result is None else result
    _look_up(table, keys, result)
    return result


@kernel
def _look_up(table: NDArray[Any], keys: Nodes, result: NDArray[Any]) -> None:
    for z in range(keys.shape[0]):
        for y in range(keys.shape[1]):
            source, target = keys[z, y], result[z, y]
            for x in range(len(source)):
                target[x] = table[np.uint32(source[x])]


@kernel
def find_root(parents: Nodes, item: int) -> int:
    node = np.uintp(item)
    while parents[node] != np.int32(node):
        parents[node] = parents[np.uintp(parents[node])]
        node = np.uintp(parents[node])
    return np.intp(node)  # type: ignore[return-value]


@kernel
def _comes_first(voxels: Ints, values: NDArray[Any], a: int, b: int) -> bool:
    end = int(voxels[a, 0] == voxels[b, 0])
    return values[a, end] < values[b, end] or (values[a, end] == values[b, end] and voxels[a, end] < voxels[b, end])


@kernel
def join_to_anchors(parents: Nodes, edges: Edges, anchored: NDArray[np.bool_]) -> None:
    """Join each region whose root is not anchored along its first edge, until none is left.

    This is Boruvka's algorithm. It gives what taking all edges in order would, without sorting them.
    Every node ends up pointing at its root.
    """
    nodes, voxels, values = edges
    live, count = np.arange(len(nodes)), len(nodes)
    choice = np.full(len(parents), -1)
    while count:
        kept = 0
        for edge in live[:count]:
            a, b = find_root(parents, nodes[edge, 0]), find_root(parents, nodes[edge, 1])
            if a != b and not (anchored[a] and anchored[b]):
                live[kept], kept = edge, kept + 1
                for root in (a, b):
                    if not anchored[root] and (choice[root] < 0 or _comes_first(voxels, values, edge, choice[root])):
                        choice[root] = edge
        count = kept
        for root in range(len(parents)):
            if choice[root] >= 0:
                a, b = find_root(parents, nodes[choice[root], 0]), find_root(parents, nodes[choice[root], 1])
                parents[b if anchored[a] else a] = a if anchored[a] else b
                choice[root] = -1
    for node in range(len(parents)):
        parents[node] = find_root(parents, node)


@kernel
def first_of_each_pair(edges: Edges, count: int) -> Ints:
    """The first edge between each two of `count` nodes. Later ones can never be taken."""
    nodes, voxels, values = edges
    head, following = np.full(count, -1), np.empty(len(nodes), np.int64)
    for edge in range(len(nodes)):
        lower = min(nodes[edge, 0], nodes[edge, 1])
        following[edge], head[lower] = head[lower], edge
    chosen, found, place = np.empty(len(nodes), np.int64), 0, np.full(count, -1)
    for lower in range(count):
        edge, first = head[lower], found
        while edge >= 0:
            upper = max(nodes[edge, 0], nodes[edge, 1])
            if place[upper] < first:
                place[upper], chosen[found], found = found, edge, found + 1
            elif _comes_first(voxels, values, edge, chosen[place[upper]]):
                chosen[place[upper]] = edge
            edge = following[edge]
    return chosen[:found]
