"""Tracking goes on from a checkpoint, to the result of an unbroken run."""

import numpy as np
import pytest

import bigcell
from bigcell.pipeline import checkpoints
from bigcell.pipeline.linking import frames_tracked
from bigcell.pipeline.snapshots import load_snapshot, save_snapshot
from bigcell.store.cells import RowLog
from bigcell.store.folder import Folder
from bigcell.tracking.history import Habits

FRAMES = 24


@pytest.fixture
def points(tissue, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "LARGEST_SHARE", np.inf)
    monkeypatch.setattr("bigcell.report.page.write_report", lambda folder, *_: folder.report_path.touch())
    table = tissue(30, FRAMES, jitter=1.2).sample(frac=0.93, random_state=0).query("t != 11")
    return table.assign(radius=np.cbrt(table["volume"] / 4))[["id", "t", "z", "y", "x", "radius"]]


@pytest.fixture
def logged(monkeypatch):
    """The frames whose rows are made. One that is put in `fails` fails once."""

    class Logged(list):
        fails = None

    append, frames = RowLog.append, Logged()

    def watched(log, rows):
        append(log, rows)
        frames.append(rows["t"][0])
        if frames.fails == frames[-1]:
            frames.fails = None
            raise OSError("disk full")

    monkeypatch.setattr(RowLog, "append", watched)
    return frames


def run(table, folder, **options):
    table.to_csv(folder.with_suffix(".csv"))
    return bigcell.track(folder.with_suffix(".csv"), folder, progress=False, **options).cells_path.read_bytes()


@pytest.mark.parametrize("hindsight", [True, False])
def test_a_run_that_fails_again_and_again_loses_a_frame_each_time(points, logged, tmp_path, hindsight):
    unbroken = run(points, tmp_path / "unbroken", hindsight=hindsight)
    logged.clear()
    for logged.fails in (1, 7, 12, 16):
        with pytest.raises(OSError, match="disk full"):
            run(points, tmp_path / "out", hindsight=hindsight)
        assert not Folder(tmp_path / "out").cells_path.exists()
        assert frames_tracked(Folder(tmp_path / "out")) == len(set(logged)) - 1
    assert run(points, tmp_path / "out", hindsight=hindsight) == unbroken
    assert len(logged) == FRAMES - 1 + 4
    assert len(list((tmp_path / "out/state/tracking").iterdir())) <= 5


def test_a_table_that_grows_or_shrinks_gives_what_a_fresh_run_gives(points, logged, tmp_path):
    run(points.query("t < 18"), tmp_path / "out")
    for stop, first_redone in ((FRAMES, 12), (FRAMES - 1, 17), (9, 0)):
        fresh = run(points[points["t"] < stop], tmp_path / f"fresh{stop}")
        logged.clear()
        assert run(points[points["t"] < stop], tmp_path / "out") == fresh
        assert logged[0] == first_redone


@pytest.mark.parametrize("damaged", ["000023.npz", "rows.arrows", "progress.npz"])
def test_damaged_state_is_made_again(points, tmp_path, damaged):
    first = run(points, tmp_path / "out")
    path = tmp_path / "out/state/tracking" / damaged
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "out/cells.parquet").unlink()
    assert run(points, tmp_path / "out") == first


def test_a_snapshot_keeps_types_and_makes_only_the_classes_that_it_is_told(tmp_path):
    array = np.arange(6, dtype=np.int32)
    save_snapshot(tmp_path / "a.npz", [Habits(residual=np.float32(0.1), cycle=np.nan), {3: (array, array)}])

    habits, arrays = load_snapshot(tmp_path / "a.npz", [Habits])

    assert repr(habits) == repr(Habits(residual=np.float32(0.1), cycle=np.nan))
    assert arrays[3][0] is arrays[3][1] and arrays[3][0].dtype == np.int32
    with pytest.raises(KeyError):
        load_snapshot(tmp_path / "a.npz", [])
