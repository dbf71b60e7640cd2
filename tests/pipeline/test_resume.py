"""Giving a command again."""

import pandas as pd
import pytest
from scenes import assert_same_result, balls, command, labels_of, photograph, save_stack

import bigcell
from bigcell.segmentation import tasks
from bigcell.store.folder import Folder

BLOCK = (8, 48, 48)


@pytest.fixture(scope="module")
def movie(simulation):
    return simulation / "movie.ome.zarr"


@pytest.fixture(scope="module")
def unbroken(movie, tmp_path_factory):
    return bigcell.run(movie, tmp_path_factory.mktemp("unbroken"), block=BLOCK, progress=False)


def spy(monkeypatch, name, fail_at=None):
    """Records the blocks that a task completes, and can fail once as a full disk would."""
    task, done, failed = getattr(tasks, name), [], []

    def watched(job, *arguments):
        if len(done) == fail_at and not failed:
            failed.append(True)
            raise OSError(28, "No space left on device")
        result = task(job, *arguments)
        done.append((job.t, job.folder.name, str(arguments[-1])))
        return result

    monkeypatch.setattr(tasks, name, watched)
    return done


@pytest.mark.parametrize(
    ("stage", "fail_at"), [("survey_block", 29), ("predict_block", 29), ("flood_block", 29), ("light_block", 2)]
)
def test_a_failed_run_resumes_without_redoing_a_block(movie, unbroken, tmp_path, monkeypatch, capsys, stage, fail_at):
    done = spy(monkeypatch, stage, fail_at)
    arguments = ("run", movie, tmp_path, "--block", "8,48,48", "--workers", 1)
    assert command(*arguments) == 1
    assert "No space left" in capsys.readouterr().err
    with pytest.raises(bigcell.InputError, match="has not finished"):
        bigcell.open_result(tmp_path)
    assert command(*arguments) == 0
    assert len(done) == len(set(done)) > fail_at
    assert_same_result(bigcell.open_result(tmp_path), unbroken)


def test_scratch_that_a_loss_of_power_cut_short_is_not_trusted(movie, unbroken, tmp_path, monkeypatch):
    spy(monkeypatch, "flood_block", fail_at=15)
    assert command("run", movie, tmp_path, "--block", "8,48,48", "--workers", 1) == 1
    maps = list(tmp_path.glob("state/scratch/*/*/*/maps/0_0_0.npy"))
    assert maps
    for path in maps:
        path.write_bytes(path.read_bytes()[:1000])
    assert_same_result(bigcell.run(movie, tmp_path, block=BLOCK, progress=False), unbroken)


def test_only_the_stages_that_depend_on_a_change_are_redone(movie, tmp_path, monkeypatch):
    first = bigcell.run(movie, tmp_path, progress=False).cells
    predicted = spy(monkeypatch, "predict_block")
    short = bigcell.run(movie, tmp_path, max_distance=0.05, progress=False).cells
    assert (short["parent"] != -1).sum() < (first["parent"] != -1).sum()
    pd.testing.assert_frame_equal(bigcell.run(movie, tmp_path, workers=1, progress=False).cells, first)
    pd.testing.assert_frame_equal(bigcell.segment(movie, tmp_path, progress=False).cells, first)
    assert not predicted
    assert not bigcell.segment(movie, tmp_path, diameter=7, progress=False).graph_path.exists()
    assert predicted


def test_changed_input_is_segmented_again(tmp_path):
    for centres in ([(8, 20, 20), (8, 20, 45)], [(8, 45, 45)]):
        stack = save_stack(tmp_path / "a.tif", photograph(balls((16, 64, 64), centres) > 0))
        result = bigcell.segment(stack, tmp_path / "out", diameter=6, progress=False)
        assert len(result.cells) == labels_of(result).max() == len(centres)


def test_a_second_run_on_the_same_folder_is_refused(movie, tmp_path):
    with Folder(tmp_path).claimed(), pytest.raises(bigcell.InputError, match="Another run"):
        bigcell.run(movie, tmp_path, progress=False)


def test_a_scratch_folder_elsewhere_is_left_as_it_was(movie, tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "scratch" / "mine.txt").touch()
    bigcell.segment(movie, tmp_path / "out", scratch=tmp_path / "scratch", frames=(0, 1), progress=False)
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == ["mine.txt"]
