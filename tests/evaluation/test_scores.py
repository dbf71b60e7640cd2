"""Three frames in which cell 1 divides into 3 and 4, and cell 2 stays: seven cells and five links."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from ctc_metrics import evaluate_sequence
from scenes import command

import bigcell
from bigcell.evaluation.overlap import Overlap, OverlapScore

TRUE_TRACKS = "1 0 1 0\n2 0 2 0\n3 2 2 1\n4 2 2 1\n"
# Daughter 4 is missed, so the division is too; 5 is invented; 2 is drawn too small in the first frame.
FOUND_TRACKS = "1 0 2 0\n2 0 2 0\n5 1 1 0\n"
EXPECTED = {
    "DET": 1 - (10 + 1) / 70,
    "TRA": 1 - (10 + 1 + 1.5 + 1) / (70 + 5 * 1.5),
    "SEG": (5 + 0.75) / 7,
    "detection F1": 6 / 7,
    "link F1": 2 * 4 / (4 + 5),
    "division F1": 0,
}


def squares(*frames):
    movie = np.zeros((3, 1, 8, 40), np.uint16)
    for t, places in enumerate(frames):
        for label, x in places.items():
            movie[t, 0, 2:6, x : x + 4] = label
    return movie


TRUTH = squares({1: 6, 2: 20}, {1: 6, 2: 20}, {3: 2, 4: 10, 2: 20})
FOUND = squares({1: 6, 2: 20}, {1: 6, 2: 20, 5: 30}, {1: 2, 2: 20})
FOUND[0, 0, 2, 20:24] = 0


def save_challenge(folder, movie, tracks):
    for part, prefix in {"TRA": "man_track", "SEG": "man_seg"}.items():
        (folder / part).mkdir(parents=True)
        for t, frame in enumerate(movie):
            tifffile.imwrite(folder / part / f"{prefix}{t:03}.tif", frame[0])
    (folder / "TRA/man_track.txt").write_text(tracks)
    return folder


def test_a_challenge_folder_scores_as_worked_out_and_as_py_ctcmetrics_says(tmp_path, capsys):
    truth, found = (
        save_challenge(tmp_path / "01_GT", TRUTH, TRUE_TRACKS),
        save_challenge(tmp_path / "found", FOUND, FOUND_TRACKS),
    )
    assert command("evaluate", found, truth, "--json") == 0
    scores = json.loads(capsys.readouterr().out)
    combined = {"OP_CSB": (EXPECTED["DET"] + EXPECTED["SEG"]) / 2, "OP_CTB": (EXPECTED["TRA"] + EXPECTED["SEG"]) / 2}
    assert scores == pytest.approx(EXPECTED | combined)

    (tmp_path / "01_RES").mkdir()
    (tmp_path / "01_RES/res_track.txt").write_text(FOUND_TRACKS)
    for t, frame in enumerate(FOUND):
        tifffile.imwrite(tmp_path / f"01_RES/mask{t:03}.tif", frame[0])
    official = evaluate_sequence(str(tmp_path / "01_RES"), str(truth), ["DET", "SEG", "TRA"], threads=1)
    assert all(scores[name] == pytest.approx(official[name]) for name in ("DET", "SEG", "TRA"))


def test_the_truth_scores_one_against_itself(tmp_path):
    truth = save_challenge(tmp_path, TRUTH, TRUE_TRACKS)
    assert set(bigcell.evaluate(truth, truth, progress=False).values()) == {1}


def test_masks_alone_give_f1_by_iou_and_no_tracking_scores():
    scores = bigcell.evaluate(FOUND, TRUTH, axes="TZYX", progress=False)
    assert scores["F1 at IoU 0.7"] == pytest.approx(6 / 7) and scores["F1 at IoU 0.8"] == pytest.approx(5 / 7)
    assert scores["DET"] == pytest.approx(EXPECTED["DET"]) and "TRA" not in scores


def test_points_match_within_a_distance():
    truth = pd.DataFrame({"id": [1, 2, 3], "t": [0, 1, 1], "y": 0, "x": [0, -10, 10], "parent": [-1, 1, 1]})
    found = truth.assign(x=[0, -10, 13])
    assert set(bigcell.evaluate(found, truth).values()) == {1}
    strict = bigcell.evaluate(found, truth, within=2)
    assert (strict["detection F1"], strict["link F1"], strict["division F1"]) == pytest.approx((2 / 3, 0.5, 0))


def test_what_was_not_annotated_counts_for_nothing():
    score = OverlapScore()
    score.add(Overlap(np.array([1, 1, 1, 1, 1, 2, 2, 0, 3]), np.array([5, 5, -1, -1, -1, -1, -1, 0, 0])))
    assert (score.found, score.true, score.seg()) == (2, 1, 1)
