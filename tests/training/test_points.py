import numpy as np
import pandas as pd
import pytest
import tifffile
from safetensors.numpy import load_file
from scenes import DIAMETER, VOXEL, balls, command, lattice, photograph, save_stack, segment

import bigcell
from bigcell.models.files import DEFAULT_MODEL, load_network
from bigcell.models.settings import ModelSettings
from bigcell.segmentation.predict import make_predictor
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import Levels
from bigcell.settings import TrainingSettings
from bigcell.training import points
from bigcell.training.growing import grow_labels
from bigcell.training.points import MarkedMovie
from bigcell.training.samples import UNKNOWN, make_sample
from bigcell.training.thresholds import are_faint

SHAPE = (9, 72, 72)
CENTRES = lattice(SHAPE).astype(float)
TRUTH = balls(SHAPE, CENTRES).astype(np.int32)


def table(centres=CENTRES, **columns):
    return pd.DataFrame(centres * VOXEL, columns=list("zyx")).assign(**{"id": range(len(centres)), "t": 0} | columns)


def marked(movie, source, **options):
    return MarkedMovie.of(movie, TrainingSettings(points=source, **options), progress=False)


@pytest.fixture
def movie(tmp_path):
    return save_stack(tmp_path / "movie.tif", np.stack([photograph(TRUTH > 0, t) for t in range(3)]), "TZYX")


@pytest.mark.parametrize("sign", [1, -1])
def test_imprecise_clicks_grow_into_bright_or_dark_nuclei(sign):
    clicks = CENTRES + np.random.default_rng(0).uniform(-1.5, 1.5, CENTRES.shape) * (0.3, 1, 1)
    grown = grow_labels(sign * photograph(TRUTH > 0).astype(np.float32), clicks, 2, 12, False, None)
    assert (grown == TRUTH)[(grown > 0) | (TRUTH > 0)].mean() > 0.85


def test_an_unmarked_nucleus_is_background_unless_the_points_are_sparse():
    image = photograph(TRUTH > 0).astype(np.float32)
    complete, sparse = (grow_labels(image, CENTRES[1:], 2, 12, flag, None) for flag in (False, True))
    assert (complete[TRUTH == 1] == 0).all() and (sparse[TRUTH == 1] == UNKNOWN).mean() > 0.95
    assert (sparse == 0).mean() > 0.6
    plainly_sparse = grow_labels(image, CENTRES[:8], 2, 12, False, None)
    assert (plainly_sparse[TRUTH > 8] == UNKNOWN).mean() > 0.95


def test_the_models_own_outline_is_kept_only_around_a_single_centre():
    drafts = balls(SHAPE, CENTRES, 3.4).astype(np.int32)
    merged = np.where(drafts == 2, 1, drafts)
    grown = grow_labels(photograph(TRUTH > 0).astype(np.float32), CENTRES, 2, 12, False, merged)
    np.testing.assert_array_equal(grown == 3, drafts == 3)
    assert [grown[tuple(centre)] for centre in CENTRES[:2].astype(int)] == [1, 2]


def test_only_marked_frames_are_learned_from_and_masks_take_their_place(movie, tmp_path):
    (tmp_path / "masks").mkdir()
    tifffile.imwrite(tmp_path / "masks/t002.tif", TRUTH * (TRUTH == 1))
    source = marked(movie, table(), masks=tmp_path / "masks")
    assert source.diameter == pytest.approx(DIAMETER, rel=0.15)
    samples = source.samples(ModelSettings(), None, progress=False)
    assert {sample.name.split()[1] for sample in samples} == {"0", "2"}
    assert sum(sample.labels.max() for sample in samples if sample.name.startswith("frame 2")) == 1


def test_a_result_gives_its_centres(movie, tmp_path):
    result = segment(tifffile.imread(movie), tmp_path / "out")
    for source in (result, result.path, result.path / "cells.parquet"):
        centres = marked(movie, source, diameter=DIAMETER).centres[2]
        assert sorted(np.rint(centres).tolist()) == CENTRES.tolist()


def test_a_large_movie_is_read_only_in_part(monkeypatch):
    monkeypatch.setattr(points, "_MOST_VOXELS", 2**21)
    huge = bigcell.open_movie(np.broadcast_to(np.uint8(1), (2, 500, 5000, 5000)), axes="TZYX", voxel_size=VOXEL)
    centres = np.random.default_rng(0).random((2000, 3)) * huge.shape[1:]
    samples = marked(huge, table(centres), diameter=DIAMETER).samples(ModelSettings(), None, progress=False)
    assert len(samples) == 4 and all(len(sample.centres) for sample in samples)


@pytest.mark.parametrize(
    ("rows", "words"),
    [(table(t=3), "Count from 0"), (table(CENTRES * 4), "lie outside"), (table(CENTRES[:0]), "row")],
)
def test_points_that_do_not_fit_the_movie(rows, words, movie, tmp_path, capsys):
    rows.to_csv(tmp_path / "points.csv", index=False)
    assert command("train", movie, tmp_path / "model", "--points", tmp_path / "points.csv") == 2
    assert words in capsys.readouterr().err


def test_the_command_fine_tunes_the_shipped_model(movie, tmp_path):
    table(radius=DIAMETER / 2).to_csv(tmp_path / "points.csv", index=False)
    assert command("train", movie, tmp_path / "tuned", "--points", tmp_path / "points.csv", "--steps", 5) == 0
    shipped, tuned = (load_file(path)["encoder.0.0.0.weight"] for path in (DEFAULT_MODEL, tmp_path / "tuned"))
    assert 0 < np.abs(tuned - shipped).mean() < 0.1 * np.abs(shipped).mean()
    result = segment(photograph(TRUTH > 0, 9), tmp_path / "out", model=tmp_path / "tuned")
    assert bigcell.evaluate(result, TRUTH, axes="ZYX", progress=False)["F1 at IoU 0.5"] == 1


@pytest.mark.parametrize(("noise", "faint"), [(0.1, False), (4, True)])
def test_no_tile_is_skipped_as_noise_for_a_model_of_nuclei_that_faint(noise, faint):
    image = ((TRUTH > 0) + np.random.default_rng(0).normal(0, noise, SHAPE)).astype(np.float32)
    assert are_faint([make_sample("", image, TRUTH, 2, 12, ModelSettings())], slices=2) == faint
    predictor = make_predictor(load_network(DEFAULT_MODEL), ModelSettings(faint=faint), "cpu")
    assert predictor.predict_volume(ModelGrid(SHAPE, (1.0, 1.0, 1.0)), image, Levels(0, 1, noise=99)).any() == faint
