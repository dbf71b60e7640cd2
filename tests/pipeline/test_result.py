"""The result folder of a whole run."""

import json
import re

import dask.array as da
import geff
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, get_task_stream
from geff.validate.data import ValidationConfig
from scenes import command, labels_of
from scipy import ndimage
from yaozarrs import validate_zarr_store

import bigcell


@pytest.fixture(scope="module")
def result(simulation, tmp_path_factory):
    out = tmp_path_factory.mktemp("result")
    assert command("run", simulation / "movie.ome.zarr", out) == 0
    return bigcell.open_result(out)


def test_the_table_measures_the_labels(result):
    labels = labels_of(result)
    assert labels.dtype == np.uint32 and labels.shape == (5, 20, 80, 96)
    assert result.cells["id"].is_unique
    for t, cells in result.cells.groupby("t"):
        cells = cells[cells["label"] > 0].sort_values("label")
        assert cells["label"].tolist() == list(range(1, labels[t].max() + 1))
        np.testing.assert_allclose(cells["volume"], np.bincount(labels[t].ravel())[1:] * 0.25)
        centres = ndimage.center_of_mass(labels[t] > 0, labels[t], cells["label"])
        np.testing.assert_allclose(cells[["z", "y", "x"]], np.multiply(centres, (1, 0.5, 0.5)))


def test_cells_and_links_are_right(result, simulation):
    scores = bigcell.evaluate(result, simulation, progress=False)
    assert scores["F1 at IoU 0.5"] > 0.97 and scores["link F1"] > 0.95 and scores["division F1"] > 0.5


def test_labels_are_valid_ome_zarr_with_a_pyramid(tmp_path):
    labels = np.random.default_rng(0).integers(0, 9, (2, 7, 31, 55)).repeat(10, 2).repeat(10, 3)[..., :-1, :-3]
    result = bigcell.track(labels, tmp_path, axes="TZYX", voxel_size=(0.7, 0.3, 0.3), block=(2, 50, 70), progress=False)
    validate_zarr_store(result.labels_path)
    group = zarr.open_group(result.labels_path, mode="r")
    datasets = group.attrs["ome"]["multiscales"][0]["datasets"]
    assert len(datasets) == 3
    for dataset in datasets:
        z, y, x = np.rint(np.divide(dataset["coordinateTransformations"][0]["scale"][1:], (0.7, 0.3, 0.3))).astype(int)
        np.testing.assert_array_equal(group[dataset["path"]], labels[:, ::z, ::y, ::x])


def test_the_graph_is_the_tables_lineage_and_leads_to_the_labels(result):
    graph, metadata = geff.read(result.graph_path, data_validation=ValidationConfig(graph=True, tracklet=True))
    kept = result.cells[~result.cells["rejected"]]
    assert set(graph.nodes) == set(kept["id"])
    assert set(graph.edges) == set(kept.loc[kept["parent"] != -1, ["parent", "id"]].itertuples(index=False, name=None))
    labels = zarr.open_array((result.graph_path / metadata.related_objects[0].path).resolve(), mode="r")
    node = graph.nodes[kept["id"].iloc[len(kept) // 2]]
    assert labels[node["t"], round(node["z"]), round(node["y"] * 2), round(node["x"] * 2)] == node["label"]


def test_run_json_says_how_it_was_made(result):
    run = json.loads(result.run_path.read_text())
    assert run["format_version"] == 1 and run["finished"] and run["input"]["voxel_size"] == [1, 0.5, 0.5]
    assert run["versions"]["bigcell"] == bigcell.__version__ and "diameter" in run["settings"]
    assert all(stage["seconds"] > 0 for stage in run["stages"].values())
    assert not (result.state_path / "scratch").exists()


@pytest.mark.parametrize("wrap", [np.asarray, da.from_zarr, lambda array: array])
def test_arrays_give_what_the_file_gives(result, simulation, tmp_path, wrap):
    array = wrap(zarr.open_array(simulation / "movie.ome.zarr" / "0", mode="r"))
    again = bigcell.run(array, tmp_path, voxel_size=(1, 0.5, 0.5), progress=False)
    pd.testing.assert_frame_equal(again.cells, result.cells)


def test_a_dask_cluster_is_used_and_gives_the_same(result, simulation, tmp_path):
    movie = simulation / "movie.ome.zarr"
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        with get_task_stream() as stream:
            current = bigcell.run(movie, tmp_path / "current", progress=False)
        assert command("run", movie, tmp_path / "named", "--scheduler", client.scheduler.address) == 0
    assert any(task["key"][0].startswith("predict_block") for task in stream.data)
    for other in (current, bigcell.open_result(tmp_path / "named")):
        pd.testing.assert_frame_equal(other.cells, result.cells)


@pytest.mark.parametrize("same_folder", [True, False])
def test_segment_then_track_equals_run(result, simulation, tmp_path, same_folder):
    first, second = tmp_path / "a", tmp_path / ("a" if same_folder else "b")
    assert command("segment", simulation / "movie.ome.zarr", first) == 0
    assert (bigcell.open_result(first).cells["parent"] == -1).all()
    assert command("track", first, second) == 0
    tracked = bigcell.open_result(second)
    pd.testing.assert_frame_equal(tracked.cells, result.cells)
    np.testing.assert_array_equal(labels_of(tracked), labels_of(result))
    assert tracked.report_path.exists()


def test_another_tools_labels_are_tracked(simulation, tmp_path):
    labels = zarr.open_array(simulation / "labels.ome.zarr" / "0", mode="r")[:].astype(np.int64) * 10**10
    result = bigcell.track(labels, tmp_path, voxel_size=(1, 0.5, 0.5), progress=False)
    scores = bigcell.evaluate(result, simulation, progress=False)
    assert scores["SEG"] > 0.995 and scores["link F1"] > 0.98


def test_a_table_of_points_keeps_every_row_and_id(simulation, tmp_path):
    truth = pd.read_csv(simulation / "truth.csv").sample(frac=1, random_state=0)
    truth[["id", "t", "z", "y", "x"]].to_csv(tmp_path / "points.csv", index=False)
    assert command("track", tmp_path / "points.csv", tmp_path / "out") == 0
    cells = bigcell.open_result(tmp_path / "out").cells.set_index("id").loc[truth["id"]]
    np.testing.assert_allclose(cells[["t", "z", "y", "x"]], truth[["t", "z", "y", "x"]])
    assert (cells["parent"].to_numpy() == truth["parent"]).mean() > 0.97


def test_tracks_bridge_a_blank_frame(simulation, tmp_path):
    movie = zarr.open_array(simulation / "movie.ome.zarr" / "0", mode="r")[:]
    movie[2] = 0
    cells = bigcell.run(movie, tmp_path, voxel_size=(1, 0.5, 0.5), progress=False).cells
    assert set(cells["t"]) == {0, 1, 3, 4}
    assert cells.loc[cells["t"] == 3, "parent"].isin(cells.loc[cells["t"] == 1, "id"]).mean() > 0.9


def test_a_blank_movie_gives_a_whole_empty_result(tmp_path):
    with pytest.warns(bigcell.BigcellWarning, match="No nuclei"):
        result = bigcell.run(np.zeros((3, 8, 40, 40), np.uint16), tmp_path, voxel_size=(1, 1, 1), progress=False)
    assert result.cells.empty and len(geff.read(result.graph_path)[0]) == 0
    assert "No nuclei" in result.report_path.read_text("utf-8")


def test_info_tells_what_it_understood_and_what_a_run_needs(simulation, capsys):
    assert command("info", simulation / "movie.ome.zarr") == 0
    printed = capsys.readouterr().out
    assert "5 x 20 x 80 x 96" in printed and "1 x 0.5 x 0.5 µm (Z, Y, X), from the OME-Zarr metadata" in printed
    assert all(re.search(rf"^{need} .*\d", printed, re.M) for need in ("time", "memory", "disk"))


def test_the_demo_scores_well(tmp_path, capsys):
    assert command("demo", tmp_path) == 0
    scores = dict(re.findall(r"^(\w+ F1) +(\S+)$", capsys.readouterr().out, re.M))
    assert float(scores["detection F1"]) >= 0.97 and float(scores["link F1"]) >= 0.97
    assert bigcell.open_result(tmp_path).report_path.exists()


def test_the_organoid(shared, tmp_path):
    assert command("run", shared / "data/organoid", tmp_path, "--diameter", 7) == 0
    scores = bigcell.evaluate(tmp_path, shared / "data/organoid/truth.csv")
    assert scores["detection F1"] >= 0.85 and scores["link F1"] >= 0.85
