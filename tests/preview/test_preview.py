import re

import numpy as np
import pytest
import zarr
from PIL import Image
from scenes import DIAMETER, VOXEL, balls, command, labels_of, lattice, photograph, save_stack, segment

import bigcell
from bigcell.movie.movie import Movie
from bigcell.preview.crops import read_crop, segment_crop
from bigcell.preview.scout import Scout
from bigcell.segmentation.job import Model
from bigcell.segmentation.source import Source
from bigcell.settings import Settings

SHAPE = (18, 72, 72)
TRUTH = balls(SHAPE, lattice(SHAPE))
IMAGE = photograph(TRUTH > 0)
KNOWN = ("--diameter", DIAMETER)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stack(tmp_path):
    return save_stack(tmp_path / "stack.tif", IMAGE)


def counts(capsys):
    return [int(n) for n in re.findall(r"(\d+) nucle\w+ around", capsys.readouterr().err)]


def orange_pixels(path):
    with Image.open(path) as picture:
        return (np.asarray(picture.convert("RGB")) == (255, 153, 0)).all(axis=2).sum()


def test_three_frames_are_drawn_and_the_diameter_is_estimated(simulation, tmp_path, capsys):
    assert command("preview", simulation / "movie.ome.zarr") == 0
    printed = capsys.readouterr()
    assert printed.out == f"Wrote {tmp_path / 'movie-preview.png'}\n"
    lines = re.findall(r"frame (\d) +(\d+) nuclei .* --diameter ([\d.]+)", printed.err)
    assert [t for t, _, _ in lines] == ["0", "2", "4"]
    assert all(int(count) > 30 and 5 < float(diameter) < 7.5 for _, count, diameter in lines)
    assert orange_pixels("movie-preview.png") > 5000


@pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")
@pytest.mark.parametrize("diameter", [DIAMETER, 8.0])
def test_a_crop_that_holds_the_frame_has_the_labels_of_a_run(tmp_path, diameter):
    source = Source.of(bigcell.open_movie(IMAGE, voxel_size=VOXEL), Settings())
    scout = Scout(source, 0)
    crop = read_crop(source, 0, scout.search(), diameter)
    found = segment_crop(scout, crop, diameter, Model.of(Settings()))
    sections = np.stack([found.section(0, z)[1] for z in range(SHAPE[0])])
    assert (sections == labels_of(segment(IMAGE, tmp_path / "out", diameter=diameter))[0]).mean() > 0.9999


@pytest.mark.parametrize(
    "layout",
    [
        {"chunks": (1, 64, 64, 64)},
        {"chunks": (1, 32, 32, 32), "shards": (1, 256, 256, 256)},
        {"chunks": (1, 32, 128, 128), "zarr_format": 2},
    ],
)
def test_a_small_specimen_is_found_in_a_terabyte_movie_with_few_reads(tmp_path, monkeypatch, capsys, layout):
    movie = zarr.create_array(tmp_path / "huge.zarr", shape=(1000, 1024, 2048, 2048), dtype="u2", **layout)
    movie[500, 800:818, 300:372, 1700:1772] = IMAGE
    read, voxels = Movie.read, []
    monkeypatch.setattr(Movie, "read", lambda *args: voxels.append((part := read(*args)).size) or part)
    assert command("preview", "huge.zarr", "--axes", "TZYX", "--voxel-size", "1,.5,.5", "--at", 500, *KNOWN) == 0
    assert counts(capsys) == [TRUTH.max()]
    assert sum(voxels) < 0.05 * 1024 * 2048 * 2048


def test_samples_find_a_specimen_amid_noise_and_give_the_levels_of_the_frame():
    frame = np.tile(photograph(np.zeros((6, 64, 64))), (15, 10, 10))
    frame[54:90, 400:616, 50:266] = np.tile(IMAGE, (2, 3, 3))
    scout = Scout(Source.of(bigcell.open_movie(frame, voxel_size=VOXEL), Settings()), 0)
    z, y, x = scout.search()
    assert 54 <= z < 90 and 400 <= y < 616 and 50 <= x < 266
    assert 400 < scout.levels(frame[:8, :64, :64], (1, 1, 1), False).high < 560


def test_a_header_without_chunks_gives_a_picture_and_says_that_it_is_blank(shared, capsys):
    header = shared / "data/formats/ome-zarr/v05_sharded_lightsheet_metadata_only.zarr"
    assert command("preview", header, "--channel", 0, "--output", "header.png") == 0
    assert "No nuclei were found" in capsys.readouterr().err
    assert orange_pixels("header.png") == 0


def test_the_sweep_prints_options_that_give_its_panels_again(stack, capsys):
    assert command("preview", stack, "--sweep", *KNOWN) == 0
    panels = re.findall(r"column \d: (--diameter \S+ --seed-threshold \S+) +\((\d+) nucle", capsys.readouterr().out)
    assert len(set(panels)) == 9 and orange_pixels("stack-sweep.png")
    assert command("preview", stack, *panels[-1][0].split()) == 0
    assert counts(capsys) == [int(panels[-1][1])]


def test_at_counts_in_the_movie_and_the_mask_is_obeyed(stack, tmp_path, capsys):
    mask = np.zeros(SHAPE[1:], np.uint8)
    mask[:36] = 1
    Image.fromarray(mask).save("mask.tif")
    assert command("preview", stack, "--roi", ":,:,36:", "--mask", "mask.tif", "--at", "4,9,45", *KNOWN) == 0
    assert f"{TRUTH.max() // 4} nuclei around --at 0,4,9,45" in capsys.readouterr().err


def test_a_flat_array_is_previewed_from_python(tmp_path, capsys):
    path = bigcell.preview(IMAGE[4], diameter=12, at=(30, 40), progress=False)
    assert path == tmp_path / "the-array-preview.png" and orange_pixels(path) > 1000
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--at", "1"), "T = 1. Give 0 to 0"),
        (("--at", "0,5,72,5"), "Y = 72"),
        (("--at", "5,5"), "2 numbers"),
        (("--at", "middle"), "not valid for --at"),
        (("--output", "stack.tif"), "ending in .png"),
        (("--output", "nowhere/a.png"), "not a folder"),
        (("--output", "mine.png"), "not an earlier preview"),
        (("--diameter", "0.1"), "pixels across"),
    ],
)
def test_bad_options_are_explained_and_nothing_is_written(stack, tmp_path, capsys, options, words):
    Image.new("L", (2, 2)).save("mine.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert command("preview", stack, *options) == 2
    assert words in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_picture_never_lands_in_the_input(tmp_path, monkeypatch, capsys):
    (tmp_path / "frames").mkdir()
    monkeypatch.chdir(tmp_path / "frames")
    save_stack("t0.tif", IMAGE)
    assert command("preview", ".", "--output", "a.png") == 2
    assert "inside the input" in capsys.readouterr().err
    assert command("preview", ".", *KNOWN) == 0
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.png")] == ["frames-preview.png"]
