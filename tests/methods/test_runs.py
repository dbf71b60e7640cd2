"""Every method is trained and run through the commands."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from scenes import assert_same_cells, balls, command, labels_of, lattice, photograph, save_stack, segment

import bigcell
from bigcell.methods.method import method_named
from bigcell.models.files import DEFAULT_MODEL, read_settings
from bigcell.settings import METHODS
from bigcell.training import published

pytestmark = pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")


def example(seed, shape):
    centres = lattice(shape, (9, 16, 16))
    truth = balls(shape, centres + np.random.default_rng(seed).uniform(-1, 1, centres.shape), radius=2.6)
    return photograph(truth > 0, seed), truth


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed, shape in enumerate([(9, 32, 32), (9, 32, 32), (9, 32, 32)]):
        for part, array in zip(("images", "masks"), example(seed, shape), strict=True):
            (folder / part).mkdir(exist_ok=True)
            save_stack(folder / part / f"{seed}.tif", array)
    return folder


@pytest.mark.parametrize("name", METHODS[1:-1])  # the recurrent one has tests of its own
def test_a_method_trains_and_runs_whatever_the_blocks(name, data, tmp_path, monkeypatch):
    monkeypatch.setattr(published, "_FIRST_RATE", 0.01)  # for a training of seconds
    choice = ["--preset", name] if name == "paper" else ["--method", name]
    assert command("train", data, tmp_path / "model", *choice, "--width", 4, "--steps", 80) == 0
    assert read_settings(tmp_path / "model").method == name
    image, truth = example(9, (9, 32, 288))
    movie = save_stack(tmp_path / "movie.tif", image)
    assert command("run", movie, tmp_path / "whole", "--model", tmp_path / "model") == 0
    assert command("segment", movie, tmp_path / "cut", "--model", tmp_path / "model", "--block", "5,32,75") == 0
    whole, cut = (labels_of(bigcell.open_result(tmp_path / part))[0] for part in ("whole", "cut"))
    assert_same_cells(whole, cut)
    assert bigcell.evaluate(whole, truth, axes="ZYX", progress=False)["detection F1"] > 0.9
    assert bigcell.preview(movie, model=tmp_path / "model", output=tmp_path / "a.png", progress=False).exists()


def test_the_preset_takes_the_images_own_pixels_and_the_frames_extremes(data, tmp_path, monkeypatch):
    model = bigcell.train(data, tmp_path / "model", preset="paper", width=2, steps=1, progress=False)
    image, seen, method = example(0, (9, 32, 64))[0], [], method_named("paper")
    image[..., 32:] //= 2

    def spy(scaled):
        seen.append(method.network_input(scaled).numpy())
        return method.network_input(scaled)

    monkeypatch.setattr("bigcell.methods.paper.METHOD", replace(method, network_input=spy))
    segment(image, tmp_path / "out", model=model, preset="paper", diameter=None, block=(3, 32, 64), workers=1)
    assert (min(map(np.min, seen)), max(map(np.max, seen))) == pytest.approx((-1, 1))
    expected = 2 * (image - image.min()) / np.ptp(image) - 1
    for planes in seen:
        assert min(np.abs(planes - expected[z : z + 3]).mean() for z in (0, 3, 6)) < 0.02


@pytest.mark.parametrize("model", [[], ["--model", DEFAULT_MODEL]])
def test_the_preset_says_how_to_get_its_network(model, data, tmp_path, capsys):
    assert command("run", data / "images/0.tif", tmp_path / "out", "--preset", "paper", *model) == 2
    assert "bigcell train DATA MODEL --preset paper" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--method", "stardist"], "adapted-border"),
        (["--method", "j4", "--preset", "paper"], "either"),
        (["--method", "j4", "--from", "default"], "not j4"),
        (["--width", 8], "--width"),
        (["--diameter", 8], "--points"),
        (["--tracker", "--method", "j4"], "Leave out --method"),
    ],
)
def test_options_that_do_not_go_together(options, words, data, tmp_path, capsys):
    assert command("train", data, tmp_path / "model", *options) == 2
    assert words in capsys.readouterr().err


def test_the_default_run_imports_no_other_method(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", example(0, (1, 64, 64))[0][0])
    code = "import sys, bigcell; bigcell.run(*sys.argv[1:], progress=False); print(*sys.modules)"
    arguments = [sys.executable, "-c", code, tmp_path / "a.tif", tmp_path / "out"]
    modules = set(subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split())
    assert {m.rpartition(".")[2] for m in modules if m.startswith("bigcell.methods.")} == {"distance", "method"}
    others = "models.unet segmentation.slices segmentation.finish segmentation.memory pipeline.remembering training"
    assert not modules & {f"bigcell.{name}" for name in others.split()}
