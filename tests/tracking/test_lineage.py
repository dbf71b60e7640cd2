import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from bigcell.errors import InputError
from bigcell.tracking.frames import Detections
from bigcell.tracking.lineage import link_frames
from bigcell.training.tracker_tables import AXES, as_frames, keep_rows


def blank(t):
    return Detections(t, np.zeros(0, np.int64), np.zeros((0, 3)))


def divide(table, cell, t):
    """From frame `t` on, `cell` is two of half its volume; the second is cell 500 + `cell`."""
    later = (table["id"] % 1000 == cell) & (table["t"] >= t)
    table = table.copy()
    table.loc[later, "volume"] /= 2
    sister = table[later].copy()
    table.loc[later, "x"] -= 3.5
    sister["x"] += 3.5
    sister["id"] += 500
    sister.loc[sister["t"] > t, "parent"] += 500
    return pd.concat([table, sister.set_index(sister.index + 500)])


def assert_right(table, result):
    np.testing.assert_array_equal(result["parent"], table["parent"])


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("cells", "frames"), [(1, 2), (1, 5), (2, 3), (5, 2), (60, 2), (60, 8)])
def test_movies_of_few_cells_and_frames(tissue, track, cells, frames, flat):
    table = tissue(cells, frames, flat=flat)
    result = track(table)
    assert_right(table, result)
    assert sorted(result["track"].unique()) == list(range(1, cells + 1))
    assert (result["confidence"].isna() == (table["t"] == 0)).all()
    assert not result["rejected"].any()
    assert not result["gap"].any()


def test_a_single_frame_keeps_every_cell(tissue, track):
    result = track(tissue(frames=1))
    assert (result["parent"] == -1).all()
    assert not result["rejected"].any()


@pytest.mark.parametrize("missing", [1, 2, 3])
def test_tracks_bridge_blank_frames(tissue, track, missing):
    table = tissue(frames=9)
    gap = range(3, 3 + missing)
    table = keep_rows(table, ~table["t"].isin(gap))
    result = track(table)
    assert_right(table, result)
    assert result["track"].nunique() == 60

    frames = sorted(as_frames(table) + [blank(t) for t in gap], key=lambda frame: frame.t)
    links = list(link_frames(frames))
    assert [step.t for step in links] == list(range(9))
    for frame, step in zip(frames, links, strict=True):
        np.testing.assert_array_equal(step.parents, table["parent"][frame.ids])


def test_four_blank_frames_end_every_track(tissue, track):
    table = tissue(frames=10)
    table = table[~table["t"].between(3, 6)]
    result = track(table)
    assert (result["parent"][table["t"] == 7] == -1).all()
    assert result["track"].nunique() == 120


def test_all_frames_blank():
    links = list(link_frames(blank(t) for t in range(3)))
    assert [(step.t, len(step.parents), step.parents.dtype) for step in links] == [(t, 0, np.int64) for t in range(3)]
    assert list(link_frames([])) == []


@pytest.mark.parametrize("missing", [1, 2, 3])
def test_a_missed_detection_is_bridged(tissue, track, missing):
    table = tissue(frames=10)
    table = keep_rows(table, ~table["id"].isin(4007 + 1000 * np.arange(missing)))
    result = track(table)
    assert_right(table, result)
    assert result["track"][9007] == result["track"][7]


@pytest.mark.parametrize("cells", [1, 60])
@pytest.mark.parametrize("t", range(1, 10))
def test_a_division_at_any_place_in_the_window(tissue, track, cells, t):
    table = divide(tissue(cells, frames=10), 0, t)
    result = track(table)
    assert_right(table, result)
    assert len({result["track"][i] for i in (0, 9000, 9500)}) == 3
    assert result["track"].nunique() == cells + 2


def test_stray_fragments_are_rejected_and_not_taken_for_daughters(tissue, track):
    table = tissue(frames=10)
    strays = table.loc[[2003, 4010, 5020, 6030]].assign(parent=-1, volume=20.0)
    strays[["id", "y"]] += [700, 4]
    table = pd.concat([table, strays.set_index(strays.index + 700)])
    result = track(table)
    assert_right(table, result)
    assert sorted(result.index[result["rejected"]]) == list(strays["id"])
    assert ((result["track"] == 0) == result["rejected"]).all()
    assert not track(table, hindsight=False)["rejected"].any()


def test_a_tiny_cell_that_lasts_is_kept(tissue, track):
    table = tissue(frames=10)
    table.loc[table["id"] % 1000 < 2, "volume"] /= 30
    result = track(table)
    assert_right(table, result)
    assert not result["rejected"].any()


def test_a_nucleus_split_for_a_frame_stays_one_track(tissue, track):
    table = tissue(frames=10)
    table.loc[4700] = table.loc[4000]
    table.loc[4700, ["id", "parent", "volume", "x"]] = (4700, -1, 80, table["x"][4000] + 2.1)
    table.loc[4000, ["volume", "x"]] = (120, table["x"][4000] - 1.4)
    result = track(table)
    assert_right(table, result)
    assert list(result.index[result["rejected"]]) == [4700]


def test_nuclei_merged_for_a_frame_stay_two_tracks(tissue, track):
    table = tissue(frames=10)
    now = table[table["t"] == 4]
    other = (now[AXES] - now.loc[4000, AXES]).pow(2).sum(axis=1).sort_values().index[1]
    table.loc[4000, AXES] = now.loc[[4000, other], AXES].mean()
    table.loc[4000, "volume"] *= 2
    result = track(table.drop(other))
    for cell in (0, other - 4000):
        assert result["track"][9000 + cell] == result["track"][cell]
    assert result["track"].max() == 60


def test_tied_costs_give_valid_and_repeatable_tracks(track):
    lattice = 10.0 * np.indices((8, 8, 8)).reshape(3, -1).T
    table = pd.concat(pd.DataFrame(lattice + 5 * t, columns=AXES).assign(t=t) for t in range(3))
    table = table.assign(id=np.arange(len(table)), volume=np.nan, intensity=np.nan).reset_index(drop=True)
    result = track(table)
    pd.testing.assert_frame_equal(result, track(table))
    np.testing.assert_array_equal(result["parent"], np.maximum(table["id"] - 512, -1))
    assert not result["gap"].any()

    # In a field that the lattice fills, nothing tells which way it went.
    table[AXES] %= 80
    result = track(table)
    pd.testing.assert_frame_equal(result, track(table))
    linked = result["parent"] >= 0
    assert linked.sum() > 600
    assert (table["t"][result["parent"][linked]].to_numpy() < table["t"][linked]).all()
    assert result["parent"][linked].value_counts().max() <= 2
    assert (result["gap"] >= 0).all()


def test_cells_at_one_spot_and_unknown_volumes(tissue, track):
    table = tissue(frames=4)
    table.loc[table["id"] % 3 == 0, "volume"] = np.nan
    assert_right(table, track(table))
    table[AXES] = 1.0
    result = track(table)
    assert result["confidence"][result["parent"] >= 0].between(0, 1).all()


def test_units_and_row_order_do_not_matter(tissue, track):
    table = divide(tissue(jitter=1.5), 0, 4)
    scaled = table.assign(volume=table["volume"] * 64**3, **{axis: table[axis] * 64 for axis in AXES})
    assert_right(track(table), track(scaled[::-1])[::-1])


def test_max_distance_bounds_the_search(tissue, track):
    table = tissue(frames=4)
    assert (track(table, max_distance=1e-4)["parent"] == -1).all()
    assert_right(table, track(table, max_distance=1e6))


@pytest.mark.parametrize(("hindsight", "lag"), [(True, 6), (False, 0)])
def test_links_come_after_a_fixed_lag_and_ignore_later_frames(tissue, hindsight, lag):
    frames, read = as_frames(tissue(frames=12, jitter=1.5)), []
    links = []
    for step in link_frames((read.append(frame) or frame for frame in frames), hindsight=hindsight):
        assert len(read) == min(step.t + 1 + lag, 12)
        links.append(step)
    cut = list(link_frames(frames[:10], hindsight=hindsight))
    for whole, early in zip(links[: 10 - lag], cut, strict=False):
        np.testing.assert_array_equal(whole.parents, early.parents)
        np.testing.assert_array_equal(whole.confidence, early.confidence)


def test_memory_does_not_grow_with_the_movie(tissue):
    positions = tissue(500, 1)[AXES].to_numpy()

    def peak(frames):
        tracemalloc.start()
        for _ in link_frames(Detections(t, 500 * t + np.arange(500), positions) for t in range(frames)):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(60) < 1.2 * peak(15)


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([blank(1), blank(1)], {}, "sort the detections"),
        ([Detections(0, np.arange(1), np.full((1, 3), np.nan))], {}, "finite z, y and x"),
        ([Detections(0, np.arange(1), np.zeros((1, 3)), np.ones(2))], {}, "one volume"),
        ([], {"max_distance": -1.0}, "--max-distance"),
        ([], {"field": np.zeros(3)}, "two corners"),
    ],
)
def test_bad_input_is_explained(frames, options, message):
    with pytest.raises(InputError, match=message):
        list(link_frames(frames, **options))


def test_tracking_does_not_import_torch():
    code = "import sys, bigcell.tracking.lineage; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_tracks_bridge_a_frame_in_which_most_cells_were_missed(tissue, track):
    table = tissue(200, frames=9)
    table = keep_rows(table, (table["t"] != 4) | (table["id"] % 16 == 0))
    assert (track(table)["parent"] == table["parent"]).mean() > 0.995


def test_every_cell_divides_at_once(tissue, track):
    table = tissue(frames=8)
    table[AXES] *= 1.5
    for cell in range(60):
        table = divide(table, cell, 4)
    assert (track(table)["parent"] == table["parent"]).mean() > 0.99


def test_a_daughter_missed_in_her_first_frame_is_linked_to_her_mother(tissue, track):
    table = divide(tissue(frames=10), 0, 4)
    table = keep_rows(table, table["id"] != 4500)
    result = track(table)
    assert_right(table, result)
    assert result["track"][4000] == result["track"][9000]
    assert len({result["track"][i] for i in (3000, 4000, 5500)}) == 3


@pytest.mark.parametrize("sizes", ["rounded", "random", "alike", "restored at once"])
def test_divisions_are_found_whatever_the_sizes_do(tissue, track, sizes):
    table = tissue(frames=12)
    table[AXES] *= 1.3
    for cell in range(20):
        table = divide(table, cell, 2 + cell % 8)
    noise = np.random.default_rng(0).normal(size=len(table))
    table["volume"] = {
        "rounded": np.round(np.cbrt(table["volume"]) + 0.3 * noise) ** 3,
        "random": 200 * np.exp(0.5 * noise),
        "alike": 200.0,
        "restored at once": 200 + 6 * noise,
    }[sizes]
    assert_right(table, track(table))
