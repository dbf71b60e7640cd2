"""napari's own model of a viewer, which needs no screen, shows where each layer lies."""

import sys
from types import SimpleNamespace

import napari
import numpy as np
import pytest
from exports.made import CELLS, ORIGIN, SHAPE, VOXEL, cubes, kept, make_result
from napari.components import ViewerModel
from scenes import command, save_stack

import bigcell
from bigcell.movie.movie import Movie
from bigcell.pipeline.ledger import describe_input

IMAGE = (cubes(CELLS, CELLS["id"]) + 100).astype(np.uint16)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    movie = bigcell.open_movie(save_stack(folder / "movie.tif", IMAGE, "TZYX", VOXEL))
    return make_result(folder / "out", **describe_input(movie) | {"origins": [ORIGIN]})


@pytest.fixture
def viewer(monkeypatch):
    """What `view` opens, without its window."""
    model = ViewerModel()
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    monkeypatch.setitem(sys.modules, "napari.qt", SimpleNamespace(get_qapp=None))
    monkeypatch.setitem(vars(napari), "Viewer", lambda title: model)
    monkeypatch.setitem(vars(napari), "run", lambda: None)
    return model


def test_labels_and_tracks_lie_on_the_image(result, viewer):
    assert command("view", result.path) == 0
    image, labels, tracks = viewer.layers
    assert image.multiscale and labels.multiscale and image.data.shape == labels.data.shape == SHAPE
    assert tracks.graph == {4: [1], 5: [1], 6: [4], 7: [4]}
    cells = kept(result).sort_values(["track", "t"])
    for vertex, cell in zip(tracks.data, cells.itertuples(), strict=True):
        place = tracks.data_to_world(vertex[1:])
        np.testing.assert_allclose(place, (cell.t, cell.z, cell.y, cell.x))
        viewer.dims.point = place
        assert labels.get_value(place, world=True)[1] == vertex[0] == cell.track
        assert image.get_value(place, world=True)[1] == cell.id + 100


def test_only_what_is_shown_is_read(result, viewer, monkeypatch):
    depths, read = [], Movie.read
    monkeypatch.setattr(Movie, "read", lambda *given: depths.append(len(voxels := read(*given))) or voxels)
    bigcell.view(result)
    assert set(depths) == {1} and len(depths) < SHAPE[1]
    viewer.dims.ndisplay = 3
    np.testing.assert_array_equal(viewer.layers[0].data[1][2], IMAGE[2, :, ::2, ::2])


def test_chosen_lineages_stand_alone(result):
    _, (labels, *_), (vertices, keywords, _) = result.layers(lineages=5, frames=(2, 6))
    assert set(np.unique(labels[0][4])) == {0, 4} and set(vertices[:, 0]) == {4, 5, 6, 7}
    assert keywords["graph"] == {6: [4], 7: [4]}


def test_what_cannot_be_shown_is_left_out_with_a_word(tmp_path, viewer, monkeypatch):
    assert [kind for *_, kind in make_result(tmp_path / "points", labelled=False).layers()] == ["tracks"]
    monkeypatch.setattr("bigcell.store.layers.MOST_CELLS", 5)
    with pytest.warns(bigcell.BigcellWarning, match="--lineages"), pytest.warns(bigcell.BigcellWarning, match="gone"):
        bigcell.view(make_result(tmp_path / "out"))
    assert [layer.name for layer in viewer.layers] == ["labels"]


def test_without_napari_the_install_command_is_given(result, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "napari", None)
    assert command("view", result.path) == 2
    assert 'pip install ".[view]"' in capsys.readouterr().err
