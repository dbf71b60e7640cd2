import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy.sparse import csr_array

from bigcell.errors import InputError
from bigcell.tracking.marginals import event_probabilities
from bigcell.tracking.model import SHIPPED_MODEL, load_model
from bigcell.training.tracker import Round, train_tracker
from bigcell.training.tracker_fit import loss_slope
from bigcell.training.tracker_movies import random_movie
from bigcell.training.tracker_simulation import simulate_lineage
from bigcell.training.tracker_tables import as_lineage, every_nth_frame, parent_rows


@pytest.mark.parametrize(
    ("start", "rounds"),
    [(None, (Round(4, 20, 1e-2), Round(6, 20, 1e-2))), (SHIPPED_MODEL, (Round(3, 1, 1e-3),))],
)
def test_a_trained_model_tracks_another_movie(tissue, track, tmp_path, start, rounds):
    train_tracker([tissue(frames=12, jitter=0.6)], tmp_path / "model.safetensors", start=start, rounds=rounds)
    table = tissue(seed=1)
    result = track(table, model=tmp_path / "model.safetensors")
    assert (result["parent"] == table["parent"]).mean() > 0.99
    assert not result["confidence"].equals(track(table)["confidence"])


def test_the_loss_slope_is_the_derivative():
    cover = csr_array(np.array([[1, 0, 0, 1, 0, 1], [0, 1, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]], np.int8))
    scores, true = np.random.default_rng(0).normal(size=6) * 3, np.array([0, 0, 1, 1, 0, 0], bool)

    def loss(scores):
        weights = event_probabilities(cover, scores)[0]
        return -np.log(cover @ (weights * true) / (cover @ weights)).sum()

    numeric = [(loss(scores + step) - loss(scores - step)) / 2e-5 for step in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(loss_slope(cover, scores, true), numeric, atol=1e-6)


def test_skipping_frames_composes_the_links(tissue):
    table = every_nth_frame(tissue(5, 7), 3)
    assert sorted(table["t"].unique()) == [0, 1, 2]
    np.testing.assert_array_equal(table["parent"], np.maximum(table["id"] - 3000, -1))


def test_damaged_movies_keep_a_valid_truth():
    rng = np.random.default_rng(0)
    for _ in range(15):
        table = random_movie(as_lineage(simulate_lineage(rng)), 500, rng).table
        parents, times = parent_rows(table), table["t"].to_numpy()
        linked = parents >= 0
        assert (times[parents] < times)[linked].all()
        assert (table["parent"][~linked] == -1).all()
        assert np.isfinite(table[["z", "y", "x"]]).all(axis=None)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table.drop(columns="parent"), "lacks the columns parent"),
        (lambda table: table.assign(parent=-1), "no links"),
        (lambda table: table.assign(parent=table["id"]), "earlier frame"),
        (lambda table: table.assign(x="left"), "numbers"),
        (lambda table: pd.concat([table, table]), "unique id"),
    ],
)
def test_bad_lineages_are_explained(tissue, tmp_path, damage, message):
    with pytest.raises(InputError, match=message):
        train_tracker([damage(tissue(5, 3))], tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())


def test_files_that_are_not_tracker_models_are_explained(tmp_path):
    (tmp_path / "text").write_text("not a model")
    save_file({"weights": np.zeros(1)}, tmp_path / "other")
    for name in ("absent", "text", "other"):
        with pytest.raises(InputError, match="train --tracker"):
            load_model(tmp_path / name)
