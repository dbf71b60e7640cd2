"""The paper's tracker through the commands, on movies of boxes whose lineage is plain."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from ctc_metrics import validate_sequence
from scenes import assert_same_result, balls, command, photograph, save_stack, segment

import bigcell
from bigcell.pipeline import checkpoints, tables
from bigcell.store.geometry import Geometry
from bigcell.store.measurements import Ruler
from bigcell.tracking.paper import scenes

PIXEL = 0.5


def movie(*frames, shape=(64, 400)):
    """A frame lists squares as y, x and half the edge. Labels follow that order."""
    labels = np.zeros((len(frames), *shape), np.uint16)
    for frame, squares in zip(labels, frames, strict=True):
        for label, (y, x, half) in enumerate(squares, 1):
            frame[y - half : y + half + 1, x - half : x + half + 1] = label
    return labels


def track(source, out, **options):
    if isinstance(source, np.ndarray):
        options = {"axes": "TYX", "voxel_size": (PIXEL, PIXEL)} | options
    return bigcell.track(source, out, preset="paper", progress=False, **options)


def lineage(result):
    """Each cell's parent and track. Ids count from 1 in order of frame and label."""
    assert (result.cells["rejected"] == (result.cells["track"] == 0)).all()
    return result.cells["parent"].tolist(), result.cells["track"].tolist()


@pytest.fixture
def still(monkeypatch):
    monkeypatch.setattr(scenes, "peak_shift", lambda before, after: np.zeros(3, int))


LEFT, RIGHT = (30, 30, 5), (30, 330, 5)
DIVIDING = movie([LEFT, RIGHT], [(30, 23, 3), (30, 37, 3), RIGHT], [(30, 23, 3), (30, 37, 3), RIGHT, (30, 180, 4)])


def test_a_division_starts_two_tracks_and_a_lone_object_is_removed(tmp_path, still):
    result = track(DIVIDING, tmp_path)
    assert lineage(result) == ([-1, -1, 1, 1, 2, 3, 4, 5, -1], [1, 2, 3, 4, 2, 3, 4, 2, 0])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "coupled minimum-cost flow" in page and "No link is in doubt" not in page


def test_equation_6_moves_each_track_by_its_own_shift(tmp_path):
    """Each pair moves by its own spacing, so without the shift the second would pass for the first."""
    frames = [[(20, 60 + n, 3), (20, 72 + n, 4), (40, 330 - n, 3), (40, 318 - n, 4)] for n in (0, 12)]
    assert lineage(track(movie(*frames), tmp_path))[0] == [-1] * 4 + [1, 2, 3, 4]


def test_a_region_follows_the_sample_when_the_stage_moves():
    before, after = movie([LEFT], [(33, 232, 5)])[:, None]
    geometry = Geometry(np.ones(3), np.array([[0, 0, 0], [0, 0, -200]]), None)
    ruler = Ruler(geometry, np.array([[0, 0, 0], [0, 63, 399]]))
    scene = scenes.LabelScene(None, ruler, lambda t, box: (before, after)[t][box], np.array([1, 50, 50]), 2, 1)
    assert scene.shifts(1, np.array([[0.0, 30, 30]])).tolist() == [[0, 3, 202]]


def test_shifts_add_up_while_a_mask_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "peak_shift", lambda before, after: np.array([0, 0, 50]))
    assert lineage(track(movie([LEFT], [], [], [(30, 130, 5), (30, 180, 5)]), tmp_path))[0] == [-1, -1, 1]


def test_the_position_is_the_median_and_not_the_mean(tmp_path, still):
    labels = movie([LEFT], [(30, 30, 2), (30, 45, 5)])
    labels[0, 10:16, 90:100] = 1  # takes the mean to x = 51, and the median to 33
    labels[1, 40:60, 28:33] = 1
    labels[1, 8:28, 28:33] = 1
    assert lineage(track(labels, tmp_path))[0] == [-1, 1, -1]


@pytest.mark.parametrize(
    ("x", "options", "linked"),
    [(109, {}, 1), (110, {}, 0), (54, {"max_distance": 10}, 1), (55, {"max_distance": 10}, 0)],
)
def test_one_pixel_in_the_region_makes_a_candidate(x, options, linked, tmp_path, still):
    assert lineage(track(movie([LEFT], [(30, x, 5)]), tmp_path, **options))[1] == [linked] * 2


def test_a_box_that_overlaps_the_region_does_not(tmp_path, still):
    labels = movie([LEFT], [])
    labels[1, 52, 30:53] = labels[1, 30:53, 52] = 1
    assert lineage(track(labels, tmp_path, max_distance=10))[1] == [0, 0]


@pytest.mark.parametrize(("missing", "tracks"), [(3, [1, 1]), (4, [0, 0])])
def test_a_track_may_miss_three_frames(missing, tracks, tmp_path):
    assert lineage(track(movie([LEFT], *[[]] * missing, [LEFT]), tmp_path))[1] == tracks


def test_a_single_frame_keeps_its_cells(tmp_path):
    assert lineage(track(movie([LEFT, RIGHT]), tmp_path))[1] == [1, 2]


@pytest.mark.parametrize("kind", ["image", "binary", "table", "array", "frames"])
def test_only_marked_cells_and_their_offspring_are_tracked(kind, tmp_path, still):
    markers = movie([(30, 35, 2), (5, 200, 1)])[0]
    marked = {"image": tmp_path / "marks.tif", "table": tmp_path / "marks.csv", "array": markers, "binary": markers > 0}
    marked["frames"] = pd.DataFrame({"t": [0, 0, 1], "y": [15, 2, 15], "x": [18.5, 100, 165]})
    tifffile.imwrite(marked["image"], markers)
    marked["table"].write_text("X;Y\n17,5;15\n100;2\n")
    if kind == "binary":
        result = track(DIVIDING, tmp_path / "out", marked=marked[kind])
    else:
        with pytest.warns(bigcell.BigcellWarning, match="1 of the 2 marks"):
            result = track(DIVIDING, tmp_path / "out", marked=marked[kind])
    assert lineage(result)[1] == [1, 0, 2, 3, 0, 2, 3, 0, 0]
    assert "too short-lived" not in (tmp_path / "out/report.html").read_text("utf-8")


def test_points_with_radii_are_balls(tmp_path):
    rows = [(7, 0, 5, 0, 0, 5), (8, 0, 0, 0, 200, 5), (3, 1, 5, 0, -4, 4), (4, 1, 5, 0, 4, 4), (5, 3, 0, 0, 254, 5)]
    points = pd.DataFrame(rows, columns=["id", "t", "z", "y", "x", "radius"])
    assert lineage(track(points, tmp_path)) == ([-1, -1, 7, 7, 8], [1, 2, 3, 4, 2])
    assert lineage(track(points, tmp_path, marked=points[1:2]))[1] == [0, 1, 0, 0, 1]
    with pytest.raises(bigcell.InputError, match="radius"):
        track(points.drop(columns="radius"), tmp_path / "other")


def test_the_ctc_export_interpolates_masks_and_fills_empty_frames(tmp_path, still):
    moved = (30, 36, 5)
    labels = movie([], [], [LEFT], [], [moved], [], [], [], [], [], [RIGHT], [RIGHT], [LEFT])
    folder = bigcell.export(track(labels, tmp_path / "out"), tmp_path / "res", format="ctc", progress=False)
    assert validate_sequence(str(folder), threads=1)["Valid"] == 1
    assert np.loadtxt(folder / "res_track.txt", int).tolist() == [[1, 0, 7, 0], [2, 8, 12, 0]]
    masks = np.stack([tifffile.imread(path) for path in sorted(folder.glob("mask*.tif"))])
    expected = movie(*[[LEFT]] * 3, [(30, 33, 5)], *[[moved]] * 4, *[[RIGHT]] * 5)
    expected[8:] *= 2
    np.testing.assert_array_equal(masks, expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--marked marks.csv", "Add --preset paper"),
        ("--preset paper --no-hindsight", "--no-hindsight"),
        ("--preset paper --tracker marks.csv", "--tracker"),
        ("--preset paper --corrections corrections.csv", "cannot follow corrections"),
        ("--preset paper --max-distance 1e7", "--max-distance"),
        ("--preset paper --marked labels.tif", "one frame"),
        ("--preset paper --marked absent.tif", "absent.tif"),
        ("--preset paper --marked corrections.csv", "z, y and x"),
        ("--preset paper --marked marks.csv", "marks no cell"),
    ],
)
def test_what_it_cannot_honour_is_refused_and_loses_nothing(options, cause, tracked, tmp_path, monkeypatch, capsys):
    shutil.copytree(tracked, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "marks.csv").write_text("y,x\n1,100\n")
    (tmp_path / "corrections.csv").write_text("action,id,parent\nnever link,5,2\n")
    assert command("track", "out", "out", *options.split()) == 2
    assert cause in capsys.readouterr().err
    assert_same_result(bigcell.open_result("out"), bigcell.open_result(tracked / "out"))


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    assert (
        command("track", save_stack(folder / "labels.tif", DIVIDING, "TYX"), folder / "out", "--preset", "paper") == 0
    )
    return folder


def test_switching_trackers_redoes_only_tracking_and_leaves_no_trace(simulation, tmp_path, monkeypatch):
    out = tmp_path / "out"
    default = bigcell.run(simulation / "movie.ome.zarr", out, progress=False)
    segmented, fresh = default.run["stages"]["segment"], shutil.copytree(out, tmp_path / "fresh")
    paper = track(out, out, max_distance=8)
    assert (
        paper.run["stages"]["segment"] == segmented
        and paper.run["stages"]["track"]["depends_on"]["movement"] == "image"
    )
    assert bigcell.evaluate(paper, simulation, progress=False)["link F1"] > 0.8
    monkeypatch.setattr(scenes, "_BLOCK", (8, 30, 30))
    assert_same_result(paper, track(fresh, tmp_path / "other", max_distance=8, workers=1))
    assert_same_result(bigcell.track(out, out, progress=False), bigcell.open_result(fresh))


def test_without_its_movie_a_result_is_tracked_by_its_labels_with_a_warning(tmp_path):
    image = photograph(balls((12, 40, 40), [(6, 20, 20)]))
    result = segment(np.stack([image, image]), tmp_path)
    with pytest.warns(bigcell.BigcellWarning, match="movement is estimated from the labels"):
        assert lineage(track(result, tmp_path)) == ([-1, 1], [1, 1])


def test_a_stopped_run_resumes_to_the_same_lineage(tmp_path, monkeypatch):
    labels = np.concatenate([DIVIDING, DIVIDING[::-1], DIVIDING])
    expected, read, seen = track(labels, tmp_path / "whole"), tables.SegmentedFrames.read, []

    def stopping(self, t, last_id):
        seen.append(t)
        if seen == list(range(8)):
            raise KeyboardInterrupt
        return read(self, t, last_id)

    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "LARGEST_SHARE", np.inf)
    monkeypatch.setattr(tables.SegmentedFrames, "read", stopping)
    with pytest.raises(KeyboardInterrupt):
        track(labels, tmp_path / "out")
    assert_same_result(track(labels, tmp_path / "out"), expected)
    assert seen[8:] == [7, 8]


def test_the_default_tracker_imports_none_of_it(tracked, tmp_path):
    code = "import sys, bigcell; bigcell.track(*sys.argv[1:]); print([m for m in sys.modules if '.paper' in m])"
    done = subprocess.run(
        [sys.executable, "-c", code, tracked / "labels.tif", tmp_path], capture_output=True, text=True
    )
    assert done.stdout.strip() == "[]"
