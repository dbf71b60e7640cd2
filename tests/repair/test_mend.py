"""Drifting balls, whose segmentation is made to go wrong in some frames."""

import numpy as np
import pandas as pd
import pytest
import zarr
from scenes import VOXEL, assert_finds, balls, command, labels_of, lattice, photograph

import bigcell
from bigcell.errors import BigcellWarning
from bigcell.methods import distance
from bigcell.pipeline import checkpoints, linking
from bigcell.pipeline.ledger import Ledger
from bigcell.segmentation import tasks
from bigcell.settings import Settings
from bigcell.store.cells import FIRST_MENDED_ID, RowLog
from bigcell.store.labels import LabelStore

SHAPE, FRAMES = (18, 90, 100), 9
CENTRES = np.array([(4, 12, 10), (4, 12, 22), *lattice((18, 60, 90)) + np.array([0, 27, 0])])
TRUTH = np.stack([balls(SHAPE, CENTRES + np.array([0, 0, t])) for t in range(FRAMES)]).astype(np.int32)
IMAGE = np.stack([photograph(frame > 0) for frame in TRUTH])


def merged(labels):
    """The first two balls, which touch, become one."""
    maps = distance.targets(np.where(labels == 2, 1, labels), 2)
    maps[0, 4, 11:14] = np.where(np.isin(labels[4, 11:14], (1, 2)), 1, maps[0, 4, 11:14])
    return maps


def cut(labels):
    """The fifth ball loses a cap."""
    rows = np.indices(SHAPE)[1] > CENTRES[4, 1] + 1
    return distance.targets(np.where((labels == 5) & rows, labels.max() + 1, labels), 2)


@pytest.fixture
def run(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "movie", data=IMAGE)

    def run(faults, out="out", **options):
        def predict(job, levels, index):
            maps = faults.get(job.t, lambda labels: distance.targets(labels, 2))(TRUTH[job.t]) * distance.UNIT
            job.maps.write(index, maps[(slice(None), *job.maps.grid.box(index))].astype(np.int16))
            return {}

        monkeypatch.setattr(tasks, "predict_block", predict)
        monkeypatch.setattr("bigcell.report.page.write_report", lambda folder, *_: folder.report_path.touch())
        settings = {"axes": "TZYX", "voxel_size": VOXEL, "diameter": 6, "block": (10, 48, 64), "progress": False}
        return bigcell.run(tmp_path / "movie", tmp_path / out, **settings | options)

    return run


def assert_measured(cells, labels):
    for cell in cells.itertuples():
        voxels = np.argwhere(labels[cell.t] == cell.label)
        light = IMAGE[cell.t][tuple(voxels.T)]
        assert [cell.z_min, cell.y_min, cell.x_min] == (voxels.min(axis=0) * VOXEL).tolist()
        assert [cell.z_max, cell.y_max, cell.x_max] == (voxels.max(axis=0) * VOXEL).tolist()
        assert (cell.sum_c0, cell.max_c0, cell.mean_c0) == (light.sum(), light.max(), light.mean())
        assert cell.on_border == ((voxels == 0) | (voxels + 1 == SHAPE)).any()


def pyramid(result):
    return [array[:] for _, array in sorted(zarr.open_group(result.labels_path, mode="r").arrays())]


@pytest.mark.parametrize(
    ("faults", "mended"),
    [
        ({4: merged}, {"joined": 0, "split": 1}),
        ({4: merged, 5: merged}, {"joined": 0, "split": 2}),
        ({4: cut}, {"joined": 1, "split": 0}),
        ({4: cut, 5: cut}, {"joined": 2, "split": 0}),
    ],
)
def test_nuclei_merged_or_split_for_a_frame_or_two_are_mended(run, faults, mended):
    result = run(faults)

    assert result.run["stages"]["track"]["mended"] == mended
    labels, half = pyramid(result)
    np.testing.assert_array_equal(half, labels[:, :, ::2, ::2])
    kept = result.cells[~result.cells["rejected"]]
    assert result.cells["id"].is_unique and result.cells["rejected"].sum() == mended["joined"]
    assert (kept.groupby("track").size() == FRAMES).all() and kept["track"].nunique() == len(CENTRES)
    for t, cells in kept.groupby("t"):
        assert_finds(labels[t], TRUTH[t], iou=0.8)
        assert cells["parent"].isin(kept.loc[kept["t"] == t - 1, "id"]).all() or t == 0
        np.testing.assert_allclose(cells["volume"], np.bincount(labels[t].ravel())[cells["label"]] * np.prod(VOXEL))
        at = np.rint(cells[["z", "y", "x"]].to_numpy() / VOXEL).astype(int)
        assert labels[t][tuple(at.T)].tolist() == cells["label"].tolist()
    assert (result.cells["id"] >= FIRST_MENDED_ID).sum() == mended["split"]
    assert_measured(kept, labels)


def test_settings_a_then_b_then_a_give_what_a_fresh_a_gives(run, tmp_path):
    faults = {3: cut, 5: merged}
    fresh_b = run(faults, "fresh", hindsight=False)
    a = run(faults)
    cells_a, labels_a = a.cells, pyramid(a)
    assert (labels_a[0] != labels_of(fresh_b)).any()

    assert command("track", a.path, tmp_path / "copy", "--no-hindsight") == 0
    for b in (bigcell.open_result(tmp_path / "copy"), run(faults, hindsight=False)):
        np.testing.assert_equal(pyramid(b), pyramid(fresh_b))
        pd.testing.assert_frame_equal(b.cells, fresh_b.cells)
    again = run(faults)
    np.testing.assert_equal(pyramid(again), labels_a)
    pd.testing.assert_frame_equal(again.cells, cells_a)


def test_the_papers_tracker_sees_no_mended_label_and_leaves_no_trace(run):
    faults = {3: cut, 5: merged}
    fresh, a = run(faults, "fresh", hindsight=False).path, run(faults)
    cells_a, labels_a = a.cells, pyramid(a)
    b, fresh_b = (bigcell.track(path, path, preset="paper", progress=False) for path in (a.path, fresh))
    np.testing.assert_equal(pyramid(b), pyramid(fresh_b))
    pd.testing.assert_frame_equal(b.cells, fresh_b.cells)
    again = run(faults)
    np.testing.assert_equal(pyramid(again), labels_a)
    pd.testing.assert_frame_equal(again.cells, cells_a)


def test_a_run_that_dies_in_the_middle_of_a_patch_resumes_to_the_same_result(run, monkeypatch):
    faults, write, written = {4: cut}, LabelStore.set_voxels, []
    unbroken = run(faults, "unbroken")

    def failing(*arguments):
        written.append(write(*arguments))
        if len(written) == 1:
            raise OSError("disk full")

    monkeypatch.setattr(LabelStore, "set_voxels", failing)
    with pytest.raises(OSError, match="disk full"):
        run(faults)
    np.testing.assert_equal(pyramid(run(faults)), pyramid(unbroken))


def test_a_piece_that_passed_for_a_daughter_leaves_one_unbroken_track(run, monkeypatch):
    faults = {4: cut}
    cells = run(faults, "plain", hindsight=False).cells.drop(columns=["parent", "track"])
    # The right lineage, but for a division of the fifth ball into its body and its cap.
    nearest = np.abs(
        cells[["z", "y", "x"]].to_numpy()[:, None] / VOXEL - CENTRES - cells[["t"]].to_numpy()[:, None] * [0, 0, 1]
    )
    cells["track"] = nearest.sum(axis=2).argmin(axis=1) + 1
    cap = cells[cells["t"] == 4]["volume"].idxmin()
    cells["parent"] = cells.drop(cap).groupby("track")["id"].shift(fill_value=-1)
    cells.loc[cap, "parent"] = cells.query("t == 3 and track == 5")["id"].item()
    cells.loc[(cells["track"] == 5) & (cells["t"] >= 4), "track"] = 100
    cells.loc[cap, "track"] = 101
    by_frame = cells.astype({"parent": int}).groupby("t")
    frames = [(t, {name: rows[name].to_numpy(copy=True) for name in rows}) for t, rows in by_frame]
    monkeypatch.setattr("bigcell.pipeline.tracked.tracked_rows", lambda found, *_: list(found) and frames)

    mended = run(faults).cells

    assert mended.loc[mended["rejected"], ["id", "label", "parent"]].to_numpy().tolist() == [
        [cells.loc[cap, "id"], 0, -1]
    ]
    assert mended.query("track == 5")["t"].tolist() == list(range(FRAMES))


def retrack(result, ready=lambda t: None, **run):
    ledger = Ledger(result, Settings())
    ledger.run |= run
    linking.link_labels(ledger, Settings(), None, False, ready)
    return bigcell.open_result(result.path)


def test_a_movie_that_grows_is_mended_as_in_one_run_without_patching_twice(run, monkeypatch):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "LARGEST_SHARE", np.inf)
    result = run({2: cut, 5: merged, 7: cut})
    table, labels = result.cells_path.read_bytes(), pyramid(result)
    assert retrack(result, frames=[0, 6]).cells["t"].max() == 5
    events, write, append = [], LabelStore.set_voxels, RowLog.append
    monkeypatch.setattr(LabelStore, "set_voxels", lambda s, t, *rest: events.append(("set", t)) or write(s, t, *rest))
    monkeypatch.setattr(RowLog, "append", lambda log, rows: events.append(("rows", rows["t"][0])) or append(log, rows))

    def ready(t):
        assert not result.cells_path.exists() and not result.report_path.exists() and not result.read_run()["finished"]

    assert retrack(result, ready, frames=[0, FRAMES]).cells_path.read_bytes() == table
    np.testing.assert_equal(pyramid(result), labels)
    assert [t for kind, t in events if kind == "set"] == [5]


def test_positions_follow_a_moving_origin_and_cut_cells_have_no_light_without_the_movie(run):
    result = run({4: merged})
    cells, origins = result.cells, np.array([100, -50, 3000]) + np.arange(FRAMES)[:, None] * [0, 0.7, 0.2]

    moved = retrack(result, input=result.run["input"] | {"origins": origins.tolist(), "name": "gone.tif"}).cells

    for names in (["z", "y", "x"], ["z_min", "y_min", "x_min"], ["z_max", "y_max", "x_max"]):
        np.testing.assert_allclose(np.sort(moved[names] - origins[moved["t"]], 0), np.sort(cells[names], 0), atol=1e-9)
    assert moved["track"].nunique() == len(CENTRES) and moved.loc[moved["sum_c0"].isna(), "t"].tolist() == [4, 4]
    # TrackMate counts from the first voxel of a TIFF, which must not pass for an edit.
    assert command("export", result.path, result.path.parent / "a.xml", "--format", "trackmate") == 0
    again = bigcell.track(result, result.path, corrections=result.path.parent / "a.xml", progress=False)
    assert again.run["stages"]["track"]["corrections"]["kept"] == 0


def corrected(result, text):
    (result.path.parent / "fixes.csv").write_text(text)
    return bigcell.track(result, result.path, corrections=result.path.parent / "fixes.csv", progress=False)


def test_a_missed_cell_is_cut_from_the_nucleus_that_hides_it_until_a_new_segmentation_finds_it(run):
    last = FRAMES - 1
    z, y, x = (CENTRES[1] + [0, 0, last]) * VOXEL
    text = f"action,t,z,y,x\nmissed cell,{last},{z},{y},{x}\nmissed cell,2,4,12,90\n"
    with pytest.warns(BigcellWarning, match=r"line 3 .*at 4, 12, 90\) matches no cell"):  # outside the image
        result = corrected(run({last: merged}), text)
    pd.read_csv(result.corrections_path)[:1].to_csv(result.corrections_path, index=False)

    assert_finds(labels_of(result)[last], TRUTH[last], iou=0.8)
    assert_measured(result.cells, labels_of(result))
    assert (result.cells.groupby("track").size() == FRAMES).all()
    anew = run({}, seed_threshold=0.4)
    assert anew.run["stages"]["track"]["corrections"] == {"kept": 1, "unused": []}
    assert anew.cells["id"].max() == len(anew.cells) == FRAMES * len(CENTRES)


@pytest.mark.parametrize("action", ["link", "not a cell"])
def test_corrections_may_name_a_cell_that_mending_made(run, action):
    before = run({4: merged})
    parent = before.cells.set_index("id").loc[FIRST_MENDED_ID, "parent"] if action == "link" else ""

    result = corrected(before, f"action,id,parent\n{action},{FIRST_MENDED_ID},{parent}\n")

    assert result.run["stages"]["track"]["corrections"]["unused"] == [] and not result.cells["rejected"].any()
    assert labels_of(result)[4].max() == (result.cells["t"] == 4).sum() == len(CENTRES) - (action != "link")
    assert result.cells["track"].nunique() == len(CENTRES)
