"""Who holds a result, how far it is, what failed, and whether it will fit."""

import re
import shutil
import threading

import pytest
from scenes import command

import bigcell
from bigcell.pipeline import checkpoints, linking
from bigcell.pipeline.ledger import Ledger
from bigcell.segmentation import tasks
from bigcell.settings import Settings
from bigcell.store import folder as folders
from bigcell.store.folder import Folder


@pytest.fixture(scope="module")
def movie(simulation):
    return simulation / "movie.ome.zarr"


def test_a_failure_is_named_with_its_frame_and_block_until_a_run_succeeds(movie, tmp_path, monkeypatch, capsys):
    flood = tasks.flood_block

    def flood_block(job, index):
        if (job.t, index) == (3, (0, 1, 0)):
            raise OSError(5, "Input/output error")
        return flood(job, index)

    with monkeypatch.context() as patched:
        patched.setattr(tasks, "flood_block", flood_block)
        assert command("run", movie, tmp_path, "--block", "20,48,96") == 1
    assert command("status", tmp_path) == 0
    printed, where = capsys.readouterr(), "In frame 3, block (0, 1, 0) (z 0:20, y 48:80, x 0:96) of flood_block"
    assert all(where in text for text in (printed.err, printed.out, (tmp_path / "run.log").read_text()))
    assert re.search(r"state +failed.*segmented +[34] of 5 frames", printed.out, re.S)
    assert not (tmp_path / "cells.parquet").exists() and not (tmp_path / "report.html").exists()
    assert command("export", tmp_path, tmp_path.with_suffix(".xml"), "--format", "trackmate") == 2
    assert command("run", movie, tmp_path, "--block", "20,48,96") == 0
    status = bigcell.status(tmp_path)
    assert (status.state, status.segmented, status.tracked, status.failures) == ("finished", 5, 5, [])


def test_tracking_starts_while_frames_are_still_being_segmented(movie, tmp_path, monkeypatch):
    read, survey, tracking, seen = linking.SegmentedFrames.read, tasks.survey_block, threading.Event(), []

    def reading(*arguments):
        tracking.set()
        return read(*arguments)

    def surveying(job, *arguments):
        if job.t == 4:
            seen.append((tracking.wait(60), bigcell.status(tmp_path).state))
        return survey(job, *arguments)

    monkeypatch.setattr(linking.SegmentedFrames, "read", reading)
    monkeypatch.setattr(tasks, "survey_block", surveying)
    bigcell.run(movie, tmp_path, diameter=6, workers=2, progress=False)
    assert seen == [(True, "running")]


def test_a_run_on_another_host_is_respected_while_it_lives_and_no_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(folders, "_LEASE_SECONDS", 1.0)
    lock = tmp_path / ".bigcell.lock"
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "elsewhere")
        claim = Folder(tmp_path).claimed()
        claim.__enter__()
    marker = lock.read_bytes()
    assert b"elsewhere" in marker
    with pytest.raises(bigcell.InputError, match="Another run"), Folder(tmp_path).claimed():
        pass
    claim.__exit__(None, None, None)
    for left in (marker, b""):
        lock.write_bytes(left)
        assert not Folder(tmp_path).is_claimed()
        with Folder(tmp_path).claimed():
            assert lock.read_bytes() != left


def test_a_run_that_has_lost_its_folder_writes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_HEARTBEAT_SECONDS", 0.05)
    with Folder(tmp_path).claimed() as lost:
        (tmp_path / ".bigcell.lock").rename(tmp_path / "taken")
        (tmp_path / ".bigcell.lock").touch()
        assert lost.wait(10)
        with pytest.raises(bigcell.BigcellError, match="another has taken"):
            Ledger(Folder(tmp_path), Settings(), lost).save()


def test_a_run_that_the_disk_cannot_hold_is_refused_up_front(movie, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)  # as in a long run, whatever this machine's speed
    monkeypatch.setattr(checkpoints, "LARGEST_SHARE", float("inf"))
    needs, usage = bigcell.info(movie), shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=needs.disk))
    assert command("run", movie, tmp_path / "out") == 2
    assert "free, but the run needs about" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=2 * (needs.disk + needs.scratch)))
    result = bigcell.run(movie, tmp_path / "out", progress=False)
    assert needs.cells == pytest.approx(result.cell_count / 5, rel=0.3)
    size = sum(path.stat().st_size for path in result.path.rglob("*") if path.is_file() and path != result.report_path)
    assert size / 2 < needs.disk < 2 * size
