"""Bad input exits with 2, names the cause and the remedy, and writes nothing."""

import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import torch
import zarr
from scenes import command, photograph, save_stack

import bigcell


@pytest.fixture
def here(tmp_path, monkeypatch):
    image = photograph(np.zeros((8, 40, 40)))
    monkeypatch.chdir(tmp_path)
    save_stack("good.tif", image)
    save_stack("pixels.tif", image, unit="pixel")
    save_stack("channels.tif", np.stack([image, image], axis=1), "ZCYX")
    tifffile.imwrite("bare.tif", np.stack([image] * 5))
    zarr.save_array("bare.zarr", image)
    (tmp_path / "text.tif").write_text("no image")
    (tmp_path / "empty.tif").touch()
    (tmp_path / "notes.md").write_text("no image")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "good.tif").read_bytes()[:9000])
    (tmp_path / "points.csv").write_text("id,t,y,x\n1,0,2,3\n2,1,2,abc\n")
    (tmp_path / "minutes.csv").write_text("id,t,y,x\n1,0,2,3\n2,10,2,3\n")
    for folder in ("unequal", "taken", "nothing"):
        (tmp_path / folder).mkdir()
    save_stack("unequal/t0.tif", image)
    save_stack("unequal/t1.tif", image[:7])
    (tmp_path / "taken" / "thesis.txt").write_text("precious")
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("run missing.tif out", "missing.tif does not exist"),
        ("run nothing out", "holds no TIFF"),
        ("run notes.md out", "notes.md is not an image"),
        ("run text.tif out", "text.tif is not a readable TIFF"),
        ("run empty.tif out", "empty.tif is not a readable TIFF"),
        ("run cut.tif out", "cut.tif is cut short"),
        ("run bare.tif out --voxel-size 1,1,1", r"ambiguous.*\(5, 8, 40, 40\).*--axes TZYX"),
        ("run bare.zarr out", "ambiguous.*--axes ZYX.*--voxel-size"),
        ("run bare.zarr out --axes TZYX", "names 4 axes"),
        ("run bare.zarr out --axes ZYX", "--voxel-size Z,Y,X"),
        ("run pixels.tif out", "physical unit.*--voxel-size"),
        ("run channels.tif out", "2 channels.*--channel"),
        ("run channels.tif out --channel 2", "no channel '2'"),
        ("run unequal out", r"t1.tif has shape \(7, 40, 40\).*t0.tif has shape \(8, 40, 40\)"),
        ("run good.tif taken", "not empty and is not a bigcell result"),
        ("run good.tif notes.md", "is a file"),
        ("run bare.zarr bare.zarr/out --voxel-size 1,1,1", "overlaps the input"),
        ("run good.tif out --voxel-size 1,0,1", "--voxel-size Z,Y,X"),
        ("run good.tif out --diameter nan", "--diameter D"),
        ("run good.tif out --diameter 0.1", "0.2 pixels"),
        ("run good.tif out --frames 3:1", "--frames A:B"),
        ("run good.tif out --frames 3:", "--frames starts at 3"),
        ("run good.tif out --roi 0:4,50:60,:", "--roi starts at 50 along Y"),
        ("run good.tif out --mask bare.tif", "mask.*shape"),
        ("run good.tif out --block 8,8", "--block Z,Y,X"),
        ("run good.tif out --workers 0", "--workers N"),
        ("run good.tif out --memory 1MB", "500MB or more"),
        ("run good.tif out --scratch notes.md/x", "--scratch"),
        ("run good.tif out --model notes.md", "not a bigcell nucleus model"),
        ("run good.tif out --tracker notes.md", "notes.md"),
        pytest.param(
            "run good.tif out --device cuda",
            "--device cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA"),
        ),
        ("track good.tif out", "looks like an image.*bigcell run"),
        ("track points.csv out", "Line 3.*'abc' for x"),
        ("track minutes.csv out", "t goes 0, 10.*0, 1, 2"),
        ("info missing.tif", "does not exist"),
        ("simulate taken", "not empty"),
        ("simulate out --workload sparse", "dense or embryo"),
        ("demo taken", "not empty"),
        ("train nothing model", "images/ and masks/"),
        ("train points.csv model --tracker --steps 5", "Leave out --steps"),
        ("train minutes.csv model --tracker", "no column 'parent'"),
        ("train nothing good.tif", "exists already"),
        ("evaluate good.tif unequal/t1.tif", "shape"),
    ],
)
def test_bad_input(here, capsys, typed, message):
    before = contents(here)
    assert command(*shlex.split(typed)) == 2
    assert re.search(message, capsys.readouterr().err, re.S)
    assert contents(here) == before


@pytest.mark.filterwarnings("ignore:No nuclei")
def test_another_movies_result_is_not_overwritten(here):
    bigcell.segment("good.tif", "out", diameter=6, progress=False)
    before = contents(here)
    with pytest.raises(bigcell.InputError, match=r"holds the result of .*good\.tif"):
        bigcell.run("unequal/t1.tif", "out")
    assert contents(here) == before


def test_an_unknown_option_suggests_the_nearest(here):
    with pytest.raises(bigcell.InputError, match="Did you mean 'diameter'"):
        bigcell.run("good.tif", "out", diamter=3)


def test_a_refusal_shows_no_traceback_and_waits_for_no_torch(here):
    code = "import sys; from bigcell.cli.main import main; print(main(['run', 'no', 'out']), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["2", "False"] and "Traceback" not in done.stderr
