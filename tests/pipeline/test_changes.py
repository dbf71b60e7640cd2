"""Input that changes between runs: only what depends on the change is redone, and nothing old is mixed in."""

import shutil
import warnings

import numpy as np
import pytest
import zarr
from scenes import VOXEL, assert_same_result, balls, photograph, save_stack

import bigcell


@pytest.fixture(scope="module")
def frames(simulation):
    return bigcell.open_movie(simulation / "movie.ome.zarr").to_dask().compute()[..., :48, :48]


def save(folder, frames, start=0):
    folder.mkdir(exist_ok=True)
    for t, frame in enumerate(frames, start):
        save_stack(folder / f"t{t:03}.tif", frame)
    return folder


def run(movie, out, **options):
    """The result, and a token for each frame that changes whenever it is segmented."""
    result = bigcell.run(movie, out, progress=False, **options)
    return result, {t: result.records.facts(t)["made"] for t in result.records.frames()}


def redone(before, after):
    return sorted(t for t in after if after[t] != before.get(t))


def test_a_movie_that_is_still_being_acquired(frames, tmp_path):
    movie = save(tmp_path / "movie", frames[:3])
    (movie / "t002.tif").write_bytes((movie / "t002.tif").read_bytes()[:30_000])
    result, before = run(movie, tmp_path / "out")
    assert result.labels.shape[0] == 2
    result, after = run(save(movie, frames[2:], 2), tmp_path / "out")
    assert redone(before, after) == [2, 3, 4]
    assert_same_result(result, run(movie, tmp_path / "fresh")[0])


@pytest.mark.parametrize("one_file", [False, True])
def test_only_a_frame_whose_voxels_changed_is_redone(frames, tmp_path, one_file):
    def saved(frames):
        return save_stack(tmp_path / "a.tif", frames, "TZYX") if one_file else save(tmp_path / "movie", frames)

    _, before = run(saved(frames), tmp_path / "out")
    changed = frames.copy()
    changed[2] = changed[2, :, ::-1]
    result, after = run(saved(changed), tmp_path / "out")
    assert redone(before, after) == [2]
    assert_same_result(result, run(saved(changed), tmp_path / "fresh")[0])


def test_a_trial_on_some_frames_is_kept_and_a_narrower_run_leaves_none_behind(frames, tmp_path):
    movie = save(tmp_path / "movie", frames)
    _, trial = run(movie, tmp_path / "out", frames="0:2")
    assert redone(trial, run(movie, tmp_path / "out")[1]) == [2, 3, 4]
    assert_same_result(run(movie, tmp_path / "out", frames="1:3")[0], run(movie, tmp_path / "fresh", frames="1:3")[0])


def test_a_damaged_record_costs_one_frame(frames, tmp_path):
    movie = save(tmp_path / "movie", frames)
    result, before = run(movie, tmp_path / "out")
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    (result.records.folder / "000001.npz").write_bytes(b"")
    result, after = run(movie, tmp_path / "out")
    assert redone(before, after) == [1]
    assert_same_result(result, bigcell.open_result(tmp_path / "copy"))


@pytest.mark.parametrize("holes", [[2], [1, 2], [4]])
def test_zeros_where_other_frames_hold_cells_are_reported(simulation, tmp_path, holes):
    movie = shutil.copytree(simulation / "movie.ome.zarr", tmp_path / "movie.zarr")
    array = zarr.open_array(movie / "0", mode="r+")
    array[..., 80:] = 0  # padding, in every frame
    for t in holes:
        array[t, :, :40, :48] = 0
    with pytest.warns(bigcell.BigcellWarning, match=f"Frame {holes[0]} is all zero around the voxels z"):
        found = bigcell.segment(movie, tmp_path / "out", diameter=6, progress=False).run["warnings"]
    assert [int(warning.split()[1]) for warning in found] == holes


def test_cells_that_move_over_a_background_of_zeros_are_no_holes(tmp_path):
    places = [[(8, 16, 16 + 20 * t), (8, 48, 80 - 20 * t)] for t in range(4)]
    movie = np.stack([np.where(b, photograph(b), 0) for b in (balls((16, 64, 96), at) > 0 for at in places)])
    with warnings.catch_warnings(action="error", category=bigcell.BigcellWarning):
        assert len(bigcell.segment(movie, tmp_path, voxel_size=VOXEL, diameter=6, progress=False).cells) == 8
