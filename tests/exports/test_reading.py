"""What `open_result` gives."""

import networkx as nx
import numpy as np
import pytest
from exports.made import CELLS, STEP, cubes, edges, kept, make_result, random_forest
from hypothesis import given
from hypothesis.extra.numpy import basic_indices

from bigcell.store.lazy import FrameArray


def test_a_cycle_has_a_length_only_if_both_its_ends_were_seen(made):
    tracks = made.tracks.set_index("track")
    assert tracks.loc[4].tolist() == [2, 4, 3, 1, 2, 1, 1, 3, 3 * STEP]
    assert tracks.loc[2, ["start", "end", "cells", "parent"]].tolist() == [0, 4, 3, -1]
    assert tracks["cycle_frames"].dropna().index.tolist() == [4]


@pytest.mark.parametrize("seed", range(10))
def test_tracks_agree_with_a_walk_of_the_graph(tmp_path, seed):
    result = make_result(tmp_path / "out", random_forest(np.random.default_rng(seed), 9), labelled=False)
    graph, tracks = result.lineage, result.tracks.set_index("track")
    assert set(graph.edges) == edges(result.cells) and set(tracks.index) == set(result.cells["track"])
    for track, cells in result.cells.groupby("track"):
        first, last = cells["id"].iloc[[0, -1]]
        line = [graph.nodes[cell]["track"] for cell in nx.dfs_preorder_nodes(graph.reverse(copy=False), first)]
        expected = {
            "start": cells["t"].min(),
            "end": cells["t"].max(),
            "cells": len(cells),
            "parent": [*line, -1][1],
            "daughters": graph.out_degree[last],
            "lineage": line[-1],
            "generation": len(set(line)) - 1,
        }
        assert tracks.loc[track, list(expected)].to_dict() == expected


def test_the_lineage_carries_the_cells_columns(made):
    assert set(made.lineage) == set(kept(made)["id"])
    assert made.lineage.nodes[61]["mean_c0"] == 5.5 and made.lineage.nodes[61]["generation"] == 2
    assert made.lineage.edges[21, 52] == {"confidence": 0.75}


def test_labels_by_cell_and_by_track_leave_out_the_rejected(made):
    np.testing.assert_array_equal(made.labels_by_track, cubes(CELLS, CELLS["track"]))
    np.testing.assert_array_equal(made.labels_by_cell[:2, 3:], cubes(CELLS, CELLS["id"] * (CELLS["track"] > 0))[:2, 3:])


@given(basic_indices((3, 4, 5, 6), allow_ellipsis=False))
def test_a_lazy_array_is_indexed_as_numpy_is(key):
    array = np.arange(360).reshape(3, 4, 5, 6)
    lazy = FrameArray(array.shape, array.dtype, lambda t, box: array[t][box])
    np.testing.assert_array_equal(lazy[key], array[key], strict=True)
