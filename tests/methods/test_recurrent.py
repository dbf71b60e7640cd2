"""The recurrent network's state, across blocks, frames and runs."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from scenes import DIAMETER, VOXEL, assert_same_cells, balls, command, labels_of, lattice, photograph, save_stack

import bigcell
from bigcell.blocks.grid import whole
from bigcell.models.files import load_network, read_settings
from bigcell.pipeline import remembering
from bigcell.pipeline.plan import Plan
from bigcell.segmentation import finish
from bigcell.settings import Settings
from bigcell.store.folder import Folder
from bigcell.training import recipes

pytestmark = pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")


def drifting(seed, frames, shape):
    start = lattice(shape) + np.random.default_rng(seed).uniform(-2, 2, lattice(shape).shape) * (0, 1, 1)
    centres = [start + np.array([0, 0.5, 0.3]) * t for t in range(frames)]
    truth = np.stack([balls(shape, points) for points in centres])
    table = pd.concat(pd.DataFrame(points * VOXEL, columns=list("zyx")).assign(t=t) for t, points in enumerate(centres))
    movie = np.stack([photograph(labels > 0, seed * 100 + t, brightness=30) for t, labels in enumerate(truth)])
    return movie, truth, table.assign(id=range(len(table)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """From centres, and one frame's mask."""
    folder = tmp_path_factory.mktemp("recurrent")
    movie, truth, table = drifting(0, 5, (9, 100, 100))
    table.to_csv(folder / "points.csv", index=False)
    (folder / "masks").mkdir()
    tifffile.imwrite(folder / "masks/man_seg002.tif", truth[2])
    options = ["--points", folder / "points.csv", "--masks", folder / "masks", "--diameter", DIAMETER]
    options += ["--method", "recurrent", "--width", 6, "--steps", 200]
    with mock.patch.multiple(recipes, _FRAMES=2, _PLANES=4):  # for a training of seconds
        assert command("train", save_stack(folder / "movie.tif", movie, "TZYX"), folder / "model", *options) == 0
    return folder / "model"


MOVIE, TRUTH, _ = drifting(1, 4, (9, 37, 150))


def run(model, movie, out, **options):
    """The labels, and the state after the last frame."""
    result = bigcell.segment(movie, out, model=model, progress=False, **options)
    settings = Settings(model=model, frames=options.get("frames"))
    plan = Plan.of(bigcell.open_movie(movie), settings)
    memory = remembering.left_by(plan, Folder(out), plan.frames[-1])
    assert list(memory.folder.parent.iterdir()) == [memory.folder]
    return labels_of(result), np.concatenate([part.ravel() for part in memory.read(whole((9, 40, 152)))])


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    return save_stack(tmp_path_factory.mktemp("movie") / "movie.tif", MOVIE, "TZYX")


@pytest.fixture(scope="module")
def unbroken(model, movie, tmp_path_factory):
    return run(model, movie, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def predicted(monkeypatch):
    """The frame of each block that the network is run on."""
    frames, outputs_block = [], finish.outputs_block
    monkeypatch.setattr(finish, "outputs_block", lambda job, *rest: frames.append(job.t) or outputs_block(job, *rest))
    return frames


def test_it_finds_the_nuclei_whatever_the_blocks(model, movie, unbroken, tmp_path):
    assert bigcell.evaluate(unbroken[0], TRUTH, axes="TZYX", progress=False)["F1 at IoU 0.5"] > 0.95
    labels, state = run(model, movie, tmp_path, block=(4, 20, 50), workers=2)
    assert_same_cells(labels, unbroken[0])
    np.testing.assert_allclose(state, unbroken[1], atol=0.002)


def test_a_frame_depends_on_those_before(model, movie, unbroken, tmp_path):
    run(model, movie, tmp_path)
    assert np.abs(run(model, movie, tmp_path, frames=(3, 4))[1] - unbroken[1]).max() > 0.05


def test_stepping_through_frames_is_what_training_does(model):
    network, frames = load_network(model).eval(), torch.randn(2, 3, 7, 16, 16)
    with torch.no_grad():
        together, state = network(frames.flatten(1, 2)), None
        for t in range(3):
            outputs, state = network.step(frames[:, t], state)
            torch.testing.assert_close(outputs, together[:, :, t], atol=1e-4, rtol=0)


def test_a_broken_run_loses_only_the_block_in_flight(model, movie, tmp_path, predicted, monkeypatch):
    options = {"block": (9, 40, 80), "workers": 1}
    expected, counted = run(model, movie, tmp_path / "unbroken", **options), finish.outputs_block
    predicted.clear()

    def failing(*arguments):
        note = counted(*arguments)
        if len(predicted) == 6:
            raise OSError("the disk is gone")
        return note

    monkeypatch.setattr(finish, "outputs_block", failing)
    with pytest.raises(OSError, match="gone"):
        run(model, movie, tmp_path / "broken", **options)
    np.testing.assert_equal(run(model, movie, tmp_path / "broken", **options), expected)
    assert predicted == [0, 0, 1, 1, 2, 2, 2, 3, 3]


def test_added_frames_continue_and_a_changed_one_redoes_all_that_depend_on_it(model, unbroken, tmp_path, predicted):
    path, out = tmp_path / "movie.tif", tmp_path / "out"
    run(model, save_stack(path, MOVIE[:2], "TZYX"), out)
    np.testing.assert_equal(run(model, save_stack(path, MOVIE, "TZYX"), out), unbroken)
    assert predicted == [0, 1, 2, 3]
    changed = MOVIE.copy()
    changed[2] = changed[2, :, ::-1]
    save_stack(path, changed, "TZYX")
    np.testing.assert_equal(run(model, path, out), run(model, path, tmp_path / "fresh"))


def test_the_memory_outlasts_a_blank_frame(model, unbroken, tmp_path):
    movie = save_stack(tmp_path / "movie.tif", np.insert(MOVIE, 2, 0, axis=0), "TZYX")
    labels, state = run(model, movie, tmp_path / "out")
    assert not labels[2].any()
    np.testing.assert_equal((np.delete(labels, 2, axis=0), state), unbroken)


def test_it_runs_and_tracks_but_not_with_flips(model, movie, tmp_path, capsys):
    assert bigcell.run(movie, tmp_path, model=model, progress=False).cells["track"].nunique() == TRUTH.max()
    assert command("run", movie, tmp_path, "--model", model, "--flips") == 2
    assert "--flips" in capsys.readouterr().err


def test_finer_pixels_are_brought_to_the_scale_of_training(model, tmp_path):
    finer = save_stack(tmp_path / "movie.tif", MOVIE[:1].repeat(2, 2).repeat(2, 3), "TZYX", (1, 0.25, 0.25))
    assert bigcell.segment(finer, tmp_path / "out", model=model, progress=False).cell_count == TRUTH[0].max()


def test_trained_on_single_images_it_has_no_memory(movie, tmp_path):
    for t in range(2):
        for part, frames in {"images": MOVIE, "masks": TRUTH}.items():
            (tmp_path / part).mkdir(exist_ok=True)
            save_stack(tmp_path / part / f"{t}.tif", frames[t])
    assert command("train", tmp_path, tmp_path / "model", "--method", "recurrent", "--width", 2, "--steps", 2) == 0
    assert command("segment", movie, tmp_path / "out", "--model", tmp_path / "model", "--flips") == 0
    assert not read_settings(tmp_path / "model").remembers and not (tmp_path / "out/state/memory").exists()
