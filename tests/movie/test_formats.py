import json
import pickle
import shutil
import sys

import h5py
import numpy as np
import pytest
import tifffile
import writers
import zarr
from writers import SECONDS, SIZE, WRITERS

from bigcell import InputError, open_movie
from bigcell.movie.sources import list_positions, reopen

MOVIE = np.random.default_rng(0).integers(1, 60000, (3, 2, 18, 70, 66)).astype(np.uint16)
SMALL = MOVIE[:, :, :6, :20, :24].copy()


def everything(movie):
    channels = range(len(movie.channels))
    return np.array([[movie.read(t, channel=c) for c in channels] for t in range(movie.shape[0])])


@pytest.mark.parametrize("name", WRITERS)
def test_any_box_of_any_format_equals_numpy(tmp_path, name):
    folder = tmp_path / "a {b} 'é' [c]"
    folder.mkdir()
    movie = pickle.loads(pickle.dumps(open_movie(WRITERS[name](folder, MOVIE), channel=1)))
    assert movie.voxel_size == pytest.approx(SIZE) and movie.origins == ((0, 0, 0),) and movie.on_disk
    assert movie.time_step == (None if name.startswith(("BigData", "ilastik")) else SECONDS)
    np.testing.assert_array_equal(everything(movie), MOVIE)
    random = np.random.default_rng(1)
    for _ in range(12):
        box = tuple(slice(*np.sort(random.integers(0, n + 3, 2)), random.choice([1, 1, 3])) for n in MOVIE.shape[2:])
        t = random.integers(3)
        np.testing.assert_array_equal(movie.read(t, box), MOVIE[t, 1][box], strict=True)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.startswith(("OME-Zarr", "N5", "TIFF per"))])
@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.6, 0.9, 0.995, None], ids=str)
def test_truncated_empty_and_wrong_files_are_named(tmp_path, name, kept):
    path = WRITERS[name](tmp_path, SMALL)
    content = path.read_bytes()
    path.write_bytes(b"no image " * 99 if kept is None else content[: int(kept * len(content))])
    with pytest.raises(InputError, match=path.name):
        open_movie(path, channel=0)


@pytest.mark.parametrize(
    "options", [{"metadata": None}, {"metadata": None, "compression": "zlib"}, {"compression": "zlib"}]
)
def test_a_plain_stack_never_loses_planes_silently(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", SMALL[0, 0], **options)
    content = (tmp_path / "a.tif").read_bytes()
    for length in range(0, len(content), 97):
        (tmp_path / "a.tif").write_bytes(content[:length])
        try:
            read = open_movie(tmp_path / "a.tif", axes="ZYX", voxel_size=SIZE).read(0)
        except InputError as error:
            assert "a.tif is" in str(error)
        else:
            np.testing.assert_array_equal(read, SMALL[0, 0])


@pytest.mark.parametrize(("write", "file"), [(writers.ome_zarr, "zarr.json"), (writers.n5, "raw/s0/attributes.json")])
@pytest.mark.parametrize("text", ["", '{"attributes": {"ome', "[1]"])
def test_damaged_metadata_is_named(tmp_path, write, file, text):
    path = write(tmp_path, SMALL)
    (path / file).write_text(text)
    with pytest.raises(InputError, match=f"{path.name} is not a readable"):
        open_movie(path, channel=0)


def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nd2", None)
    monkeypatch.delitem(sys.modules, "bigcell.movie.nd2_reader", raising=False)
    (tmp_path / "a.nd2").touch()
    with pytest.raises(InputError, match=r'pip install "\.\[nd2\]"'):
        open_movie(tmp_path / "a.nd2")


def test_translations_become_origins(tmp_path):
    shift = {"type": "translation", "translation": [0, 0, 5000, -250, 100]}
    assert open_movie(writers.ome_zarr(tmp_path, SMALL, transforms=[shift]), channel=0).origins == ((5, -0.25, 0.1),)
    path = writers.bdv(tmp_path, SMALL, affine=lambda t: f"1 0 0 {4 * t} 0 1 0 8 0 0 1 -16")
    assert open_movie(path, channel="h2b").origins == ((-4, 2, 0), (-4, 2, 1), (-4, 2, 2))
    metadata = {"axes": "YX", "unit": "um", "xorigin": 10, "yorigin": -4}
    tifffile.imwrite(tmp_path / "a.tif", SMALL[0, 0, 0], imagej=True, resolution=(2, 2), metadata=metadata)
    assert open_movie(tmp_path / "a.tif").origins == ((0, 2, -5),)


@pytest.mark.parametrize(
    "affine", ["1 0 0.6 0 0 1 0 0 0 0 1 0", "0 1 0 0 -1 0 0 0 0 0 1 0", "-1 0 0 0 0 1 0 0 0 0 1 0"]
)
def test_shear_and_rotation_are_refused(tmp_path, affine):
    with pytest.raises(InputError, match="Deskew or fuse"):
        open_movie(writers.bdv(tmp_path, SMALL, affine=lambda t: affine), channel=0)
    matrix = np.eye(5, 6)
    matrix[2:, 2:] = np.array(affine.split(), float).reshape(3, 4)
    with pytest.raises(InputError, match="Deskew or fuse"):
        open_movie(
            writers.ome_zarr(tmp_path, SMALL, transforms=[{"type": "affine", "affine": matrix.tolist()}]), channel=0
        )


@pytest.mark.parametrize(("attribute", "message"), [("angle", "2 images"), ("tile", "2 unfused tiles.*Fuse")])
def test_views_are_never_guessed(tmp_path, attribute, message):
    path = writers.bdv(tmp_path, SMALL, attribute=attribute)
    with pytest.raises(InputError, match=message):
        open_movie(path)
    np.testing.assert_array_equal(everything(open_movie(tmp_path / "movie.h5", position=1)), SMALL[:, 1:])


def test_series_of_an_ome_tiff_keep_their_own_calibration(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(SMALL, metadata=writers.ome_metadata(SMALL) | {"Name": "left"})
        file.write(SMALL[:2] // 2, metadata=writers.ome_metadata(SMALL, (3, 1, 1)) | {"Name": 'the "<right>" one'})
    assert list_positions(tmp_path / "a.ome.tif") == ["left", 'the "<right>" one']
    movie = open_movie(tmp_path / "a.ome.tif", position='the "<right>" one', channel=0)
    assert movie.voxel_size == (3, 1, 1)
    np.testing.assert_array_equal(everything(movie), SMALL[:2] // 2)
    assert movie.fingerprint() != open_movie(tmp_path / "a.ome.tif", position="LEFT", channel=0).fingerprint()
    with pytest.raises(InputError, match=r"no single position 'middle'.*0 'left'"):
        open_movie(tmp_path / "a.ome.tif", position="middle")


def test_positions_in_file_names_go_by_their_own_numbers(tmp_path):
    for t, p in np.ndindex(3, 2):
        writers.imagej(tmp_path / f"Pos{p + 1}_t{t}.tif", SMALL[t, p], "ZYX")
    for position in (2, "pos2"):
        np.testing.assert_array_equal(everything(open_movie(tmp_path, position=position)), SMALL[:, 1:])


def test_an_ome_tiff_in_several_files(tmp_path):
    links = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="6"><UUID FileName="part{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    for t in range(3):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="24" SizeY="20" '
            f'SizeZ="6" SizeC="1" SizeT="3">{links}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"part{t}.ome.tif", SMALL[t, 0], description=xml, metadata=None)
    movie = open_movie(tmp_path, voxel_size=SIZE)
    np.testing.assert_array_equal(everything(movie), SMALL[:, :1])
    stamp = movie.frame_stamp(1)
    (tmp_path / "part2.ome.tif").unlink()
    shorter = open_movie(tmp_path / "part0.ome.tif", voxel_size=SIZE)
    assert shorter.shape[0] == 2 and shorter.frame_stamp(1) == stamp


def test_hdf5_datasets_are_picked_by_path_or_position(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["raw"] = SMALL[0, 0].astype(">u2")
        sparse = file.create_dataset("out/masks", (6, 20, 24), ">u4", chunks=(4, 8, 8), compression="gzip", fillvalue=7)
        sparse[:2, :5, :5] = 3
        expected = sparse[:]
    with pytest.raises(InputError, match=r"0 'out/masks', 1 'raw'"):
        open_movie(tmp_path / "a.h5")
    np.testing.assert_array_equal(open_movie(tmp_path / "a.h5/out/masks", voxel_size=SIZE).read(0), expected)
    np.testing.assert_array_equal(open_movie(tmp_path / "a.h5", position="raw", voxel_size=SIZE).read(0), SMALL[0, 0])


def test_numpy_files_are_read_unless_pickled(tmp_path):
    np.save(tmp_path / "a.npy", SMALL)
    np.testing.assert_array_equal(
        everything(open_movie(tmp_path / "a.npy", axes="TCZYX", voxel_size=SIZE, channel=0)), SMALL
    )
    np.save(tmp_path / "a_seg.npy", {"masks": SMALL})
    with pytest.raises(InputError, match="--save_tif"):
        open_movie(tmp_path / "a_seg.npy")


@pytest.mark.parametrize(
    "attributes",
    [
        {"pixelResolution": {"dimensions": [250, 500, 2000], "unit": "nm"}},
        {"transform": {"axes": list("zyx"), "scale": list(SIZE), "units": ["um"] * 3, "translate": [0, 0, 0]}},
        {"pixelWidth": 0.25, "pixelHeight": 0.5, "pixelDepth": 2, "pixelUnit": "micron", "numSlices": 6},
    ],
)
def test_n5_calibrations_and_the_channels_of_its_viewer(tmp_path, attributes):
    for c in range(2):
        writers.n5_dataset(tmp_path / f"a.n5/c{c}/s0", SMALL[0, c], **attributes)
    movie = open_movie(tmp_path / "a.n5", channel=1)
    assert movie.voxel_size == SIZE
    np.testing.assert_array_equal(everything(movie), SMALL[:1])


@pytest.mark.filterwarnings("ignore")
def test_a_codec_that_only_zarr_knows(tmp_path):
    import numcodecs

    zarr.create_array(tmp_path / "a", data=SMALL[0, 0], zarr_format=2, filters=[numcodecs.Delta("u2")])
    np.testing.assert_array_equal(open_movie(tmp_path / "a", voxel_size=SIZE).read(0), SMALL[0, 0])


def test_a_folder_of_many_files_is_small_to_send(tmp_path):
    first = writers.imagej(tmp_path / "t0.tif", SMALL[0, 0, 0], "YX")
    for t in range(1, 1500):
        shutil.copyfile(first, tmp_path / f"t{t}.tif")
    writers.imagej(tmp_path / "t700.tif", SMALL[0, 0, 0].T, "YX")
    movie = open_movie(tmp_path)
    assert movie.shape[0] == 1500 and len(pickle.dumps(movie)) < 3000
    with pytest.raises(InputError, match=r"t700.tif has shape \(24, 20\)"):
        movie.read(700)


def test_a_movie_is_reopened_unless_it_changed(tmp_path):
    movie = open_movie(writers.tiff_per_frame(tmp_path, SMALL[:2]), channel=1, voxel_size=(3, 1, 1))
    names = ("name", "shape", "axes", "channel", "position", "voxel_size", "calibrated")
    described = json.loads(
        json.dumps({name: getattr(movie, name) for name in names} | {"fingerprint": movie.fingerprint()})
    )
    shutil.copyfile(tmp_path / "t9.tif", tmp_path / "t10.tif")
    assert reopen(described).voxel_size == (3, 1, 1) and reopen(described).channel == 1
    writers.imagej(tmp_path / "t8.tif", SMALL[2].swapaxes(0, 1), "ZCYX", compression="zlib")
    assert reopen(described) is None and reopen(described | {"name": str(tmp_path / "gone")}) is None


ONE = {"voxel_size": (1, 1, 1)}


@pytest.mark.parametrize(
    ("name", "options", "shape", "voxel_size", "total"),
    [
        ("ome-zarr/v05_sharded_nuclei_labels.zarr", {}, (1, 2, 236, 68, 67), (0.5002, 1.4416, 1.4416), 168763037),
        (
            "ome-zarr/v05_sharded_nuclei_labels.zarr/labels/0",
            {},
            (1, 1, 236, 275, 271),
            (0.5002, 0.3604, 0.3604),
            40424327,
        ),
        ("ome-zarr/v05_tczyx.ome.zarr", ONE, (4, 3, 16, 64, 64), (1, 1, 1), 123236888),
        ("ome-zarr/v04_tzyx.ome.zarr", ONE, (4, 1, 16, 64, 64), (1, 1, 1), 31327496),
        ("ome-zarr/v04_tczyx_labels.zarr", {}, (1, 2, 8, 16, 16), (0.5, 0.5, 0.5), 2025.01),
        ("ome-zarr/v04_tczyx_labels.zarr/labels/nuclei", {}, (1, 1, 8, 16, 16), (0.5, 0.5, 0.5), 2008),
        ("ome-zarr/bioformats2raw_v04.ome.zarr", {}, (1, 1, 6, 263, 263), (3, 0.085196, 0.085196), 4380918),
        ("ome-zarr/plate_v04.zarr", {"position": "A/1/0"}, (1, 3, 1, 64, 64), (1, 1, 1), 350922),
        ("ome-zarr/plate_v04.zarr/A/1/0", {}, (1, 3, 1, 64, 64), (1, 1, 1), 350922),
        ("ome-zarr/plate_v05.zarr", {"position": "a01"}, (1, 2, 4, 8, 8), (1, 1, 1), 257.247),
        ("bdv/tiny-dataset.xml", ONE, (10, 1, 10, 10, 10), (1, 1, 1), None),
        ("bdv/mri-stack-multilevel.xml", {}, (1, 1, 27, 226, 186), (1e5, 1e4, 1e4), 40784917),
        ("n5/java_raw.n5", {}, (1, 1, 1, 5, 7), (1, 1, 1), 24),
        ("n5/z5py.n5", {"axes": "YXC"}, (1, 3, 1, 512, 512), (1, 1, 1), 90124324),
        ("tiff/imagej_tzcyx.tif", {}, (2, 2, 3, 169, 169), (0.125, 0.124242, 0.124242), 5913018),
        ("tiff/imagej_zyx_calibrated.tif", {}, (1, 1, 6, 263, 263), (3, 0.085196, 0.085196), 4380918),
        ("tiff/multiseries.ome.tif", {"position": 0}, (1, 4, 1, 5, 5), (1, 0.65, 0.65), 138433),
        ("tiff/lzw_nuclei_2d.tif", {}, (1, 1, 1, 1344, 1024), (1, 1, 1), 41670417),
        ("tiff/multi-channel.ome.tif", {}, (1, 3, 1, 167, 439), (1, 1, 1), 10445323),
        ("tiff/bigtiff_bigendian_rgb.tif", {}, (1, 3, 1, 64, 64), (1, 1, 1), 819918),
        ("nd2/zstack.nd2", {}, (1, 1, 11, 128, 128), (6, 0.32339, 0.32339), 95146474),
        ("nd2/timelapse.nd2", {}, (53, 1, 1, 64, 64), (1, 0.325, 0.325), 770239150),
    ],
)
def test_files_of_other_programs(shared, name, options, shape, voxel_size, total):
    movie = open_movie(shared / "data/formats" / name, channel=0, **options)
    voxels = everything(movie)
    assert voxels.shape == shape and movie.voxel_size == pytest.approx(voxel_size, rel=1e-4)
    assert not voxels[0].any() if total is None else voxels.sum(dtype=float) == pytest.approx(total, abs=0.01)


def test_time_steps_and_positions_of_other_programs(shared):
    formats = shared / "data/formats"
    assert open_movie(formats / "nd2/timelapse.nd2").time_step == pytest.approx(0.50016)
    assert open_movie(formats / "tiff/imagej_tzcyx.tif", channel=0).time_step == 10
    assert len(list_positions(formats / "tiff/multiseries.ome.tif")) == 6
    assert list_positions(formats / "ome-zarr/plate_v04.zarr") == [
        f"{r}/{c}/{f}" for r in "AB" for c in "12" for f in "01"
    ]


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_truncated_nd2_is_named(shared, tmp_path, kept):
    content = (shared / "data/formats/nd2/zstack.nd2").read_bytes()
    (tmp_path / "cut.nd2").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=r"cut\.nd2 is not a readable ND2 file"):
        open_movie(tmp_path / "cut.nd2")
