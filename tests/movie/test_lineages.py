import numpy as np
import pytest
from geff.core_io import write_arrays
from geff_spec import Axis, GeffMetadata

from bigcell import InputError
from bigcell.movie.points import is_table, read_points

SPOT = '<Spot ID="{}" FRAME="{}" POSITION_Z="1000" POSITION_Y="2000" POSITION_X="{}" RADIUS="500" VISIBILITY="{}"/>'


def save_trackmate(path, links, unit="nm", head=""):
    spots = "".join(SPOT.format(*spot) for spot in [(5, 0, 3000, 1), (6, 1, 4000, 1), (7, 1, 5000, 1), (8, 2, 0, 0)])
    edges = "".join(f'<Edge SPOT_SOURCE_ID="{a}" SPOT_TARGET_ID="{b}"/>' for a, b in links)
    path.write_text(
        f'{head}<TrackMate><Model spatialunits="{unit}"><AllSpots><SpotsInFrame>{spots}</SpotsInFrame></AllSpots>'
        f"<AllTracks><Track>{edges}</Track></AllTracks></Model></TrackMate>"
    )
    return path


def test_trackmate_links_point_forward_in_time_and_hidden_spots_are_left_out(tmp_path):
    path = save_trackmate(tmp_path / "a.xml", [(5, 6), (7, 5), (7, 8)])
    assert is_table(path)
    expected = {"id": [5, 6, 7], "t": [0, 1, 1], "z": [1] * 3, "y": [2] * 3, "x": [3, 4, 5], "radius": [0.5] * 3}
    assert read_points(path, with_parents=True).to_dict("list") == expected | {"parent": [-1, 5, 5]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": [(6, 7)]}, "of one frame are linked"),
        ({"links": [(6, 9)]}, "cell 9, which is not in it"),
        ({"links": [], "unit": "furlong"}, "'furlong'"),
        ({"links": [], "head": '<!DOCTYPE a [<!ENTITY b "c">]>'}, "EntitiesForbidden"),
        ({"links": [], "head": "<cut>"}, "not a readable TrackMate file"),
    ],
)
def test_faulty_trackmate_files(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_points(save_trackmate(tmp_path / "a.xml", **options), with_parents=True)


def save_geff(path, links):
    axes = [Axis(name="time", type="time", unit="minute")]
    axes += [Axis(name=a, type="space", unit="pixel", scale=250, scaled_unit="nanometer") for a in "xy"]
    values = {"time": [0, 2.5, 7.5], "x": [4.0, 8, 12], "y": [2.0, 2, 2]}
    metadata = GeffMetadata(directed=True, axes=axes, node_props_metadata={}, edge_props_metadata={})
    properties = {name: {"values": np.array(column), "missing": None} for name, column in values.items()}
    write_arrays(path, np.array([1, 2, 2**40], np.uint64), properties, np.array(links, np.uint64), {}, metadata)
    return path


def test_geff_axes_are_found_by_name_and_converted(tmp_path):
    path = save_geff(tmp_path / "graph.zarr", [(1, 2), (2, 2**40)])
    assert is_table(path)
    points = read_points(path, with_parents=True).drop(columns="radius").to_dict("list")
    expected = {"id": [1, 2, 2**40], "t": [0, 1, 3], "z": [0] * 3, "y": [0.5] * 3, "x": [1, 2, 3], "parent": [-1, 1, 2]}
    assert points == expected


def test_a_merge_matters_only_where_parents_do(tmp_path):
    path = save_geff(tmp_path / "a.geff", [(1, 2**40), (2, 2**40)])
    assert len(read_points(path)) == 3
    with pytest.raises(InputError, match="two tracks merge"):
        read_points(path, with_parents=True)


@pytest.mark.parametrize(
    ("name", "counts", "frames"), [("ecoli.geff", (526, 523, 71), 23), ("celegans_trackmate.xml", (87, 83, 4), 17)]
)
def test_lineages_of_other_programs(shared, name, counts, frames):
    points = read_points(shared / "data/formats/tracks" / name, with_parents=True)
    parents = points["parent"][points["parent"] != -1]
    assert (len(points), len(parents), parents.duplicated().sum()) == counts
    assert points["t"].unique().tolist() == list(range(frames))
    assert not is_table(shared / "data/formats/bdv/tiny-dataset.xml")
