"""The formats that hold labels, each read back by a reader that is not ours."""

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from ctc_metrics import validate_sequence
from exports.made import CELLS, ORIGIN, SHAPE, STEP, VOXEL, centre, cubes, make_result
from scenes import command
from yaozarrs import validate_zarr_store

import bigcell

BY_TRACK = cubes(CELLS, CELLS["track"])


def export(result, dest, **options):
    return bigcell.export(result, dest, progress=False, **options)


def ctc(result, dest, **options):
    folder = export(result, dest, format="ctc", **options)
    assert validate_sequence(str(folder), threads=1)["Valid"] == 1
    masks = np.stack([tifffile.imread(path) for path in sorted(folder.glob("mask*.tif"))])
    assert masks.dtype == np.uint16
    return masks, np.loadtxt(folder / "res_track.txt", int, ndmin=2).tolist()


def table(*rows):
    return pd.DataFrame(rows, columns=list(CELLS)).sort_values("t", ignore_index=True)


def test_ctc_fills_a_gap_with_the_last_mask_moved_along(made, tmp_path):
    masks, tracks = ctc(made, tmp_path / "01_RES")
    assert tracks == [[1, 0, 1, 0], [2, 0, 4, 0], [3, 1, 1, 0], [4, 2, 4, 1], [5, 2, 3, 1], [6, 5, 5, 4], [7, 5, 5, 4]]
    filled = table((0, 2, 0, 2, 16, 129, 33), (0, 3, 0, 2, 17, 131, 36))
    np.testing.assert_array_equal(masks, BY_TRACK + cubes(filled, [2, 2]))
    assert not (tmp_path / "01_RES" / "labels.csv").exists()


def test_ctc_bridges_a_blank_frame_of_a_moving_stage_in_2d(tmp_path):
    origins = [(0, 0, 0), (0, 0, 4 * VOXEL[2]), (0, 0, 0), (0, 0, 0)]
    cells = table((1, 0, -1, 1, 0, 5, 10), (2, 2, 1, 1, 0, 9, 10))
    with pytest.warns(UserWarning, match="Empty frame 3"):
        masks, tracks = ctc(make_result(tmp_path / "out", cells, (4, 1, 16, 16), origins=origins), tmp_path / "res")
    assert masks.shape == (4, 16, 16) and tracks == [[1, 0, 2, 0]] and centre(masks[1], 1) == (7, 6)


def test_ctc_starts_a_new_label_where_a_gap_has_no_room(tmp_path):
    hidden, covering = [(1, 0, -1, 1, 2, 5, 5), (2, 3, 1, 1, 2, 5, 5)], [(3, 1, -1, 2, 2, 5, 5), (4, 2, 3, 2, 2, 9, 9)]
    masks, tracks = ctc(make_result(tmp_path / "out", table(*hidden, *covering), (4, 5, 16, 16)), tmp_path / "res")
    assert tracks == [[1, 0, 0, 0], [2, 1, 2, 0], [3, 3, 3, 1]] and (masks[1] == 2).sum() == 27
    assert pd.read_csv(tmp_path / "res" / "labels.csv")["track"].tolist() == [1, 2, 1]


def test_ctc_of_chosen_frames_and_lineages_counts_from_0(made, tmp_path):
    masks, tracks = ctc(made, tmp_path / "res", frames="3:", lineages="6")
    assert tracks == [[4, 0, 1, 0], [5, 0, 0, 0], [6, 2, 2, 4], [7, 2, 2, 4]]
    np.testing.assert_array_equal(masks, np.where(BY_TRACK == 2, 0, BY_TRACK)[3:])


def test_ctc_refuses_more_tracks_than_16_bits_hold(tmp_path, capsys):
    result = make_result(tmp_path / "out")
    many = result.cells.loc[[0] * 2**16].assign(id=np.arange(2**16), track=np.arange(2**16) + 1)
    many.to_parquet(result.cells_path)
    assert command("export", result.path, tmp_path / "res", "--format", "ctc") == 2
    assert "65535" in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["out"]


def test_high_track_numbers_never_wrap(tmp_path):
    cells = CELLS.assign(track=CELLS["track"] * 70_000)
    result = make_result(tmp_path / "out", cells)
    assert ctc(result, tmp_path / "res")[0].max() == 7
    assert pd.read_csv(tmp_path / "res" / "labels.csv")["track"].max() == 490_000
    np.testing.assert_array_equal(tifffile.imread(export(result, tmp_path / "a.tif")), BY_TRACK * 70_000)
    huge = make_result(tmp_path / "huge", CELLS.assign(track=CELLS["track"] * 2**32))
    assert huge.labels_by_track[5].max().compute() == 7 * 2**32
    for name in ("b.tif", "b.ome.zarr", "b.xml"):
        with pytest.raises(bigcell.InputError, match="bits"):
            export(huge, tmp_path / name)


def test_tiff_is_one_calibrated_file_or_one_for_each_frame(made, tmp_path):
    with tifffile.TiffFile(export(made, tmp_path / "a.ome.tif")) as file:
        assert (file.series[0].axes, file.series[0].dtype) == ("TZYX", np.uint16)
        np.testing.assert_array_equal(file.asarray(), BY_TRACK)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"] == list(VOXEL) and pixels["TimeIncrement"] == STEP
    files = sorted(export(made, tmp_path / "frames", format="tiff", frames=(2, 4)).glob("*.tif"))
    assert [file.name for file in files] == ["t002.tif", "t003.tif"]
    np.testing.assert_array_equal([tifffile.imread(file) for file in files], BY_TRACK[2:4])


def test_ome_zarr_is_valid_and_lies_on_the_movie(made, tmp_path):
    path = export(made, tmp_path / "a.ome.zarr", frames=(1, 5), lineages=[1, 3])
    validate_zarr_store(path)
    group = zarr.open_group(path, mode="r")
    expected = np.where(BY_TRACK == 2, 0, BY_TRACK)
    expected[[0, 5]] = 0
    np.testing.assert_array_equal(group["0"][:], expected)
    np.testing.assert_array_equal(group["1"][:], expected[:, :, ::2, ::2])
    scale, translation = group.attrs["ome"]["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    assert (scale["scale"], translation["translation"]) == ([STEP, *VOXEL], [0, *ORIGIN])


def test_no_read_takes_a_whole_frame(made, tmp_path, monkeypatch):
    store, sizes = bigcell.store.labels.LabelStore, []
    read = store.read
    monkeypatch.setattr(store, "read", lambda *given: sizes.append((labels := read(*given)).size) or labels)
    for name in ("ctc", "tiff"):
        export(made, tmp_path / name, format=name)
    assert max(sizes) == 16 * 128 * SHAPE[3]


def test_a_result_without_cells_gives_blank_masks(tmp_path):
    result = make_result(tmp_path / "out", CELLS[:0], (2, 3, 8, 8))
    with pytest.warns(bigcell.BigcellWarning, match="no cells"):
        assert not tifffile.imread(export(result, tmp_path / "res", format="ctc") / "mask001.tif").any()
    validate_zarr_store(export(result, tmp_path / "a.ome.zarr"))


@pytest.mark.parametrize("name", ["ctc", "tiff", "ome-zarr"])
def test_points_have_no_masks(tmp_path, capsys, name):
    result = make_result(tmp_path / "out", labelled=False)
    assert command("export", result.path, tmp_path / "dest", "--format", name) == 2
    assert "table of points" in capsys.readouterr().err and not (tmp_path / "dest").exists()
