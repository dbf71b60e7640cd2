"""A result with an origin, scored against what other programs hold of it."""

import pytest
from exports.made import ORIGIN, kept, make_result

import bigcell


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return make_result(tmp_path_factory.mktemp("exchange") / "out")


@pytest.mark.parametrize("name", ["a.xml", "a.geff", "a.csv"])
def test_its_own_export_is_a_perfect_truth(result, tmp_path, name):
    scores = bigcell.evaluate(result, bigcell.export(result, tmp_path / name), within=0.01)
    assert scores == dict.fromkeys(["detection F1", "DET", "link F1", "TRA", "division F1"], 1)


@pytest.mark.filterwarnings("error::bigcell.BigcellWarning")
def test_trackmate_spots_on_a_tiff_get_its_origin(tmp_path):
    result = make_result(tmp_path / "out", name=str(tmp_path / "movie.tif"), origins=[(0, 1, 1)])
    spots = bigcell.export(result, tmp_path / "a.xml")
    assert (
        bigcell.evaluate(result, spots, within=0.01)["TRA"] == bigcell.evaluate(spots, result, within=0.01)["TRA"] == 1
    )


def test_points_that_count_from_the_first_voxel_get_the_origin(result):
    truth = kept(result)[["id", "t", "parent", *"zyx"]].copy()
    truth[list("zyx")] = truth[list("zyx")].to_numpy() - ORIGIN
    with pytest.warns(bigcell.BigcellWarning, match="origin"):
        assert bigcell.evaluate(result, truth, within=0.01)["TRA"] == 1


def test_a_ctc_export_differs_only_by_the_masks_in_its_gap(result, tmp_path):
    scores = bigcell.evaluate(bigcell.export(result, tmp_path / "res", format="ctc"), result)
    assert scores["SEG"] == scores["division F1"] == 1 and scores["detection F1"] == pytest.approx(2 * 13 / (13 + 15))
