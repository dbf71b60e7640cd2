"""Movies that grow, change or fail while they are read."""

import os
import shutil

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
import writers
import zarr
from writers import SIZE, WRITERS

from bigcell import InputError, open_movie
from bigcell.movie import movie as movie_module
from bigcell.movie.arrays import RawArray

MOVIE = np.random.default_rng(0).integers(1, 60000, (4, 2, 18, 20, 70)).astype(np.uint16)
FILES_BY_FRAME = {
    "OME-Zarr 0.5": "movie.ome.zarr/0/c/1/1/1/0/1",
    "OME-Zarr 0.5, sharded": "movie.ome.zarr/0/c/1/1/0/0/0",
    "OME-Zarr 0.4": "movie.ome.zarr/0/1.1.1.0.1",
    "N5, gzip": "movie.n5/raw/s0/1/0/1/1/1",
    "BigDataViewer N5": "movie.n5/setup1/timepoint1/s0/1/0/1",
    "TIFF per plane": "img_t001_ch1_z7.tif",
}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(movie_module, "_PAUSES", (0, 0, 0))


def stamps(movie):
    return [movie.frame_stamp(t) for t in range(movie.shape[0])]


def frames_of(source, **options):
    movie = open_movie(source, channel=0, **options)
    assert ("left for the next run" in movie.describe()[-1]) == (movie.shape[0] < movie.stored.array.shape[0])
    return movie.shape[0]


@pytest.mark.parametrize(("name", "file"), FILES_BY_FRAME.items())
def test_a_stamp_follows_its_own_frame_and_a_bad_file_is_named(tmp_path, name, file):
    (tmp_path / "a").mkdir()
    source = WRITERS[name](tmp_path / "a", MOVIE).relative_to(tmp_path / "a")
    before = open_movie(tmp_path / "a" / source, channel=1)
    old, fingerprint, whole = stamps(before), before.fingerprint(), before.stamp()
    (tmp_path / "a").rename(tmp_path / "b")
    movie = open_movie(tmp_path / "b" / source, channel=1)
    assert stamps(movie) == old and movie.fingerprint() == fingerprint

    path = tmp_path / "b" / file
    path.write_bytes(path.read_bytes()[:-200])
    assert [a == b for a, b in zip(stamps(movie), old, strict=True)] == [True, False, True, True]
    assert movie.stamp() != whole
    with pytest.raises(InputError, match=file):
        movie.read(1)


def test_arrays_in_memory_are_stamped_by_content():
    changed = MOVIE[:, 0].copy()
    changed[2, 17, 19, 69] += 1
    a, b = (stamps(open_movie(array, voxel_size=SIZE)) for array in (MOVIE[:, 0], changed))
    assert [x == y for x, y in zip(a, b, strict=True)] == [True, True, False, True]
    a, b, c = (stamps(open_movie(da.from_array(x), voxel_size=SIZE)) for x in (changed, changed, MOVIE[:, 0]))
    assert a == b and a[2] != c[2]


@pytest.mark.parametrize("kept", [0, 5, 3000, -100])
def test_a_truncated_tiff_is_left_only_if_it_is_the_last(tmp_path, kept):
    writers.tiff_per_frame(tmp_path, MOVIE, compression="zlib")
    (tmp_path / "t11.tif").write_bytes((tmp_path / "t11.tif").read_bytes()[:kept])
    assert frames_of(tmp_path) == 3
    shutil.copyfile(tmp_path / "t11.tif", tmp_path / "t9.tif")
    with pytest.raises(InputError, match=r"t9\.tif is"):
        frames_of(tmp_path)


def test_a_last_frame_that_lacks_planes_is_left(tmp_path):
    writers.tiff_per_plane(tmp_path, MOVIE[:, :, :5])
    whole = stamps(open_movie(tmp_path, channel=0))
    (tmp_path / "img_t003_ch1_z5.tif").unlink()
    assert frames_of(tmp_path) == 3 and stamps(open_movie(tmp_path, channel=0)) == whole[:3]
    (tmp_path / "img_t002_ch1_z5.tif").unlink()
    with pytest.raises(InputError, match="T=2, C=1, Z=5 is missing"):
        frames_of(tmp_path)


def test_a_last_stack_that_is_getting_more_pages_is_left(tmp_path):
    for t, planes in enumerate((18, 18, 7)):
        tifffile.imwrite(tmp_path / f"t{t}.tif", MOVIE[t, 0, :planes], metadata=None)
    assert frames_of(tmp_path, voxel_size=SIZE) == 2


def test_time_points_that_are_listed_but_not_stored(tmp_path):
    path = writers.bdv(tmp_path, MOVIE, listed=9)
    assert frames_of(path) == 4
    with h5py.File(tmp_path / "movie.h5", "a") as file:
        del file["t00003/s01"]
    assert frames_of(path) == 3
    with h5py.File(tmp_path / "movie.h5", "a") as file:
        del file["t00001/s01"]
    with pytest.raises(InputError, match="lacks t00001/s01"):
        frames_of(path)
    missing = '<MissingViews><MissingView timepoint="1" setup="1"/></MissingViews></SequenceDescription>'
    path.write_bytes(path.read_bytes().replace(b"</SequenceDescription>", missing.encode()))
    assert not open_movie(path, channel=1).read(1).any()


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("room", [0, 5])
def test_a_last_zarr_frame_is_left_only_while_its_signal_breaks_off(tmp_path, zarr_format, room):
    shape, options = (4 + room, *MOVIE.shape[2:]), {"axes": "TZYX", "voxel_size": SIZE}
    array = zarr.create_array(tmp_path, shape=shape, chunks=(1, 6, 10, 35), dtype="u2", zarr_format=zarr_format)
    assert frames_of(tmp_path, **options) == 4 + room
    array[:3] = MOVIE[:3, 0]
    assert frames_of(tmp_path, **options) == 4 + room
    array[3, 2:4, 2:5, 2:5] = 9
    assert frames_of(tmp_path, **options) == 4 + room
    assert open_movie(tmp_path, **options).stored_boxes(3) == [np.s_[0:6, 0:10, 0:35]]
    array[3, :12] = MOVIE[3, 0, :12]
    assert frames_of(tmp_path, **options) == 3
    for path in tmp_path.rglob("*"):
        os.utime(path, (1e9, 1e9))
    assert frames_of(tmp_path, **options) == 4 + room


def test_labels_whose_last_cell_is_gone_keep_their_last_frame(tmp_path):
    labels = np.zeros((3, 12, 20, 20), np.uint16)
    labels[:, 1:4, 2:6, 2:6], labels[:2, 8:11, 12:16, 12:16] = 1, 2
    zarr.create_array(tmp_path, data=labels, chunks=(1, 6, 10, 10))
    assert frames_of(tmp_path, axes="TZYX", voxel_size=SIZE) == 3


def test_a_read_that_fails_twice_is_tried_again(tmp_path, monkeypatch):
    movie, read, errors = open_movie(writers.imagej_tiff(tmp_path, MOVIE), channel=0), RawArray.read, [OSError()] * 2

    def flaky(self, box):
        if errors:
            raise errors.pop()
        return read(self, box)

    monkeypatch.setattr(RawArray, "read", flaky)
    np.testing.assert_array_equal(movie.read(2), MOVIE[2, 0])
    assert not errors


def test_a_corrupt_hdf5_chunk_is_named(tmp_path):
    path = writers.bdv(tmp_path, MOVIE)
    with h5py.File(tmp_path / "movie.h5", "a") as file:
        file["t00002/s00/0/cells"].id.write_direct_chunk((16, 0, 64), b"torn")
    with pytest.raises(InputError, match=r"Frame 2 .*chunk at \(16, 0, 64\) of t00002/s00/0/cells"):
        open_movie(path, channel=0).read(2)
