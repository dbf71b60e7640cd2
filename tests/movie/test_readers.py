import pickle

import numpy as np
import pytest
import tifffile
import zarr
from scenes import VOXEL, save_stack

from bigcell import InputError, open_movie

MOVIE = np.random.default_rng(0).integers(0, 60000, (3, 6, 40, 50)).astype(np.uint16)


def assert_reads(movie, expected, voxel_size=VOXEL):
    movie = pickle.loads(pickle.dumps(movie))
    assert movie.shape == expected.shape and movie.voxel_size == pytest.approx(voxel_size)
    np.testing.assert_array_equal(movie.to_dask(), expected)
    box = slice(0, 1), slice(3, 35), slice(17, 19)
    np.testing.assert_array_equal(movie.read(len(expected) - 1, box), expected[-1][box])


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib", "rowsperstrip": 7}, {"byteorder": ">"}, {"truncate": True}]
)
def test_imagej_stacks(tmp_path, options):
    assert_reads(open_movie(save_stack(tmp_path / "a.TIF", MOVIE, "TZYX", **options)), MOVIE)


def test_tiled_ome_tiff_in_nanometres_with_named_channels(tmp_path):
    metadata = {"axes": "TCZYX", "Channel": {"Name": ["membrane", "H2B"]}, "PhysicalSizeZ": 1.0}
    metadata |= {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([MOVIE // 2, MOVIE], 1), tile=(16, 16), metadata=metadata)
    assert_reads(open_movie(tmp_path / "a.ome.tif", channel="h2b"), MOVIE)
    with pytest.raises(InputError, match="0 membrane, 1 H2B"):
        open_movie(tmp_path / "a.ome.tif")


@pytest.mark.parametrize("planes", [3, 4])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_three_or_four_planes_are_planes_only_if_declared(tmp_path, planes):
    stack = MOVIE[:1, :planes]
    assert_reads(open_movie(save_stack(tmp_path / "declared.tif", stack[0])), stack)
    for name, photometric in {"colour.tif": "rgb", "bare.tif": "minisblack"}.items():
        tifffile.imwrite(
            tmp_path / name,
            stack[0],
            photometric=photometric,
            planarconfig="separate" if photometric == "rgb" else None,
        )
        with pytest.raises(InputError, match="--axes ZYX"):
            open_movie(tmp_path / name, voxel_size=VOXEL)
        assert_reads(open_movie(tmp_path / name, axes="zyx", voxel_size=VOXEL), stack)


def test_time_stored_last(tmp_path):
    stored = np.moveaxis(MOVIE, 0, -1)
    attributes = {"voxel_size": [1000, 500, 500], "unit": "nanometer"}
    zarr.create_array(tmp_path / "a", data=stored, dimension_names=list("zyxt"), attributes=attributes)
    assert_reads(open_movie(tmp_path / "a"), MOVIE)
    with pytest.raises(InputError, match="ambiguous"):
        open_movie(stored, voxel_size=VOXEL)
    assert_reads(open_movie(stored, axes="ZYXT", voxel_size=VOXEL), MOVIE)


def test_a_2d_movie_needs_no_voxel_size(tmp_path):
    movie = open_movie(MOVIE[:, 0], axes="TYX")
    assert_reads(movie, MOVIE[:, :1], (1, 1, 1))
    assert movie.unit == "pixels"
    assert_reads(open_movie(MOVIE[:, :1]), MOVIE[:, :1], (1, 1, 1))


def save_frames(folder, *names):
    for name, frame in zip(names, [*MOVIE, *MOVIE // 2], strict=False):
        save_stack(folder / name, frame)


def test_a_folder_is_read_in_natural_order_and_other_files_are_ignored(tmp_path):
    save_frames(tmp_path, "day3_t9.tif", "day3_t10.tiff", "day3_t11.TIF", "overview.tif")
    (tmp_path / "notes.txt").touch()
    (tmp_path / "._day3_t9.tif").touch()
    movie = open_movie(tmp_path)
    assert_reads(movie, MOVIE)
    assert "overview.tif" in movie.describe()[-1]


def test_time_and_channel_fields_are_never_one_run_of_frames(tmp_path):
    save_frames(tmp_path, *(f"t00{t}_ch{c}.tif" for c in (0, 1) for t in (1, 2, 3)))
    with pytest.raises(InputError, match=r"2 channels.*--channel"):
        open_movie(tmp_path)
    assert_reads(open_movie(tmp_path, channel=1), MOVIE // 2)
    assert_reads(open_movie(tmp_path / "t*_ch0.tif"), MOVIE)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["t0.tif", "t1.tif", "t3.tif"], "number 2 is missing"),
        (["t0_c0.tif", "t1_c0.tif", "t1_c1.tif"], "T=0, C=1 is missing"),
        (["a1_1.tif", "a1_2.tif", "a2_1.tif", "a2_2.tif"], r"a\*_1.tif"),
        (["t0_gfp.tif", "t1_gfp.tif", "t0_rfp.tif", "t1_rfp.tif"], r"t\*_gfp.tif"),
        (["pos1.tif", "pos2.tif"], "1 'pos1', 2 'pos2'.*--position"),
        (["tile1.tif", "tile2.tif"], "Fuse them first"),
        (["t1.tif", "t01.tif"], "same number"),
    ],
)
def test_folders_that_are_no_plain_series(tmp_path, names, message):
    save_frames(tmp_path, *names)
    with pytest.raises(InputError, match=message):
        open_movie(tmp_path, channel=0)


def test_scales_without_a_unit_are_no_calibration(shared):
    with pytest.raises(InputError, match="--voxel-size"):
        open_movie(shared / "data/formats/ome-zarr/v04_tzyx.ome.zarr")


def test_nine_terabytes_open_lazily(shared):
    movie = open_movie(shared / "data/formats/ome-zarr/v05_sharded_lightsheet_metadata_only.zarr", channel=0)
    assert movie.shape == (532, 988, 2048, 2169)
