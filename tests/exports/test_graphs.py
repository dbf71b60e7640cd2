"""The formats that hold cells and links, each read back by a reader that is not ours."""

import os
from xml.etree import ElementTree

import geff
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import zarr
from exports.made import CELLS, ORIGIN, SHAPE, STEP, VOXEL, edges, kept, make_result, random_forest
from geff.convert import from_trackmate_xml_to_geff
from geff.validate.data import ValidationConfig
from scenes import command

import bigcell
from bigcell.exports.geff import write_geff
from bigcell.store.selection import ALL_LINEAGES

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(not in valid OME-Zarr units|Missing tag|No image path|No key 'TRACK_ID'|not present in the data)"
)
STRICT = ValidationConfig(graph=True, tracklet=True, lineage=True)


def export(result, dest, **options):
    return bigcell.export(result, dest, progress=False, **options)


def read_trackmate(path):
    from_trackmate_xml_to_geff(path, path.with_suffix(".geff"))
    return geff.read(path.with_suffix(".geff"))


def assert_holds(graph, cells, **columns):
    assert set(graph) == set(cells["id"]) and set(graph.edges) == edges(cells)
    for name, values in columns.items():
        np.testing.assert_allclose([graph.nodes[cell][name] for cell in cells["id"]], values, err_msg=name)


def test_geff_has_every_value_under_its_axis_and_unit(made, tmp_path):
    path, cells = export(made, tmp_path / "deep" / "a.geff"), kept(made)
    graph, metadata = geff.read(path, data_validation=STRICT)
    assert_holds(graph, cells, **cells[[*"tzyx", "track", "label", "volume", "x_min", "on_border", "mean_c0"]])
    assert [(a.name, a.unit) for a in metadata.axes] == [("t", "frame"), *((a, "micrometer") for a in "zyx")]
    assert (metadata.axes[0].scale, metadata.axes[0].scaled_unit) == (STEP, "second")
    assert (metadata.axes[2].min, metadata.axes[2].max) == (cells["y"].min(), cells["y"].max())
    assert metadata.track_node_props == {"tracklet": "track", "lineage": "lineage"}
    assert zarr.open_array((path / metadata.related_objects[0].path).resolve(), mode="r").shape == SHAPE
    assert graph.edges[11, 22]["confidence"] == 0.75


def test_a_results_own_graph_spans_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("bigcell.exports.geff._CHUNK", 5)
    result = make_result(tmp_path / "out", labelled=False)
    write_geff(result.graph_path, result, result.run)
    assert_holds(geff.read(result.graph_path)[0], kept(result), x=kept(result)["x"])


def test_trackmate_has_every_value_under_its_axis_and_unit(made, tmp_path):
    path, cells = export(made, tmp_path / "a.xml"), kept(made)
    graph, metadata = read_trackmate(path)
    places = {f"POSITION_{axis.upper()}": cells[axis] for axis in "zyx"}
    radius = (cells["volume"] * 3 / 4 / np.pi) ** (1 / 3)
    assert_holds(graph, cells, FRAME=cells["t"], POSITION_T=cells["t"] * STEP, RADIUS=radius, **places)
    assert_holds(graph, cells, MEAN_INTENSITY_CH1=cells["mean_c0"], ON_BORDER=cells["on_border"], X_MIN=cells["x_min"])
    assert [axis.unit for axis in metadata.axes] == ["micron"] * 3 + ["sec"]
    tree = ElementTree.parse(path)
    image = tree.find("Settings/ImageData").attrib
    assert [int(image[name]) for name in ("nframes", "nslices", "height", "width")] == list(SHAPE)
    assert [float(image[name]) for name in ("voxeldepth", "pixelheight", "pixelwidth")] == list(VOXEL)
    assert [group.get("frame") for group in tree.iter("SpotsInFrame")] == list("012345")
    assert [[e.get("TRACK_ID") for e in tree.iter(tag)] for tag in ("Track", "TrackID")] == [["1", "2"]] * 2
    assert ALL_LINEAGES in tree.findtext("Log")
    assert ALL_LINEAGES not in export(made, tmp_path / "b.xml", lineages=2).read_text("utf-8")


def test_spots_lie_on_an_image_that_trackmate_opens_and_keep_the_ids_that_fit(tmp_path):
    cells = CELLS.replace({"id": {42: 9 * 10**10}, "parent": {42: 9 * 10**10}})
    result = make_result(tmp_path / "out", cells, name=str(tmp_path / "movie.tif"))
    expected = kept(result).replace({"id": {9 * 10**10: 63}, "parent": {9 * 10**10: 63}})
    places = {f"POSITION_{axis.upper()}": expected[axis] - start for axis, start in zip("zyx", ORIGIN, strict=True)}
    assert_holds(read_trackmate(export(result, tmp_path / "a.xml"))[0], expected, **places)


def test_names_stay_text(tmp_path):
    name = "=1+1 \"é\" <b> & 'ü' <!-- list -->"
    movie = tmp_path / name / f"{name}\x07\udce9.tif"
    result = make_result(tmp_path / "out", name=str(movie), channels=[name])
    tree = ElementTree.parse(export(result, tmp_path / "a.xml"))
    assert tree.find("Settings/ImageData").get("filename") == f"{name}\ufffd\ufffd.tif"
    assert tree.find("Settings/ImageData").get("folder") == str(movie.parent)
    assert tree.find(".//Feature[@feature='MEAN_INTENSITY_CH1']").get("name").endswith(name)
    assert not any("1+1" in file.read_text() for file in export(result, tmp_path / "t", format="csv").glob("*.csv"))


def test_csv_holds_the_tables_exactly(made, tmp_path, capsys):
    assert command("export", made.path, tmp_path / "tables", "--format", "CSV", "--quiet") == 0
    assert capsys.readouterr().out == f"Wrote {tmp_path}{os.sep}tables\n"
    cells, tracks = (pd.read_csv(tmp_path / "tables" / f"{name}.csv") for name in ("cells", "tracks"))
    expected = kept(made).drop(columns="rejected").reset_index(drop=True)
    pd.testing.assert_frame_equal(cells[list(expected)], expected, check_dtype=False, check_exact=True)
    pd.testing.assert_frame_equal(tracks, made.tracks, check_dtype=False)
    assert cells.set_index("id").loc[41, ["lineage", "generation", "seconds"]].tolist() == [1, 1, 3 * STEP]
    assert export(made, tmp_path / "one.csv").read_bytes() == (tmp_path / "tables" / "cells.csv").read_bytes()


@pytest.mark.parametrize("seed", range(8))
def test_any_choice_of_any_forest_is_its_subgraph(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("bigcell.exports.edges._BUCKET", 7)
    monkeypatch.setattr("bigcell.exports.trackmate._ROWS", 3)
    rng = np.random.default_rng(seed)
    result = make_result(tmp_path / "out", random_forest(rng), labelled=False, row_group=rng.choice([3, 11, 1000]))
    cells, whole = result.cells, nx.DiGraph(edges(result.cells))
    whole.add_nodes_from(cells["id"])
    start, stop, chosen = seed % 3, 7 - seed % 4, cells.sample(2, random_state=seed)
    family = set().union(*(nx.node_connected_component(whole.to_undirected(), cell) for cell in chosen["id"]))
    expected = whole.subgraph(family & set(cells.loc[cells["t"].between(start, stop - 1), "id"]))
    options = {"frames": f"{start}:{stop}", "lineages": chosen["track"]}

    graph = geff.read(export(result, tmp_path / "a.geff", **options), data_validation=STRICT)[0]
    table = pd.read_csv(export(result, tmp_path / "a.csv", **options))
    assert set(graph) == set(table["id"]) == set(expected)
    assert set(graph.edges) == edges(table) == set(expected.edges)
    spots = read_trackmate(export(result, tmp_path / "b.xml", **options))[0]
    tracks = [{spots.nodes[spot].get("TRACK_ID") for spot in part} for part in nx.weakly_connected_components(spots)]
    linked = [track for part in tracks for track in part if track is not None]
    assert all(len(part) == 1 for part in tracks) and len(linked) == len(set(linked))
    assert all(0 <= spot < 2**31 for spot in spots)
    named = nx.relabel_nodes(spots, {spot: int(name) for spot, name in spots.nodes(data="name")})
    assert set(named) == set(expected) and set(named.edges) == set(expected.edges)


def test_no_cells_still_have_columns(made, tmp_path):
    assert pd.read_csv(export(made, tmp_path / "gone.csv", frames="3:", lineages=3))["x"].empty
    result = make_result(tmp_path / "out", CELLS[:0])
    assert len(geff.read(export(result, tmp_path / "a.geff"))[0]) == 0
    assert not list(ElementTree.parse(export(result, tmp_path / "a.xml")).iter("Spot"))
    folder = export(result, tmp_path / "tables", format="csv")
    assert "x" in pd.read_csv(folder / "cells.csv") and "generation" in pd.read_csv(folder / "tracks.csv")
