from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from safetensors.numpy import load_file
from scenes import balls, command, lattice, photograph, save_stack, segment

import bigcell
from bigcell.models.files import DEFAULT_MODEL, load_network, read_settings
from bigcell.models.settings import ModelSettings
from bigcell.settings import TrainingSettings
from bigcell.tracking.model import SHIPPED_MODEL
from bigcell.training import loop, tracker
from bigcell.training.augment import Batches
from bigcell.training.dataset import find_pairs, load_samples
from bigcell.training.samples import UNKNOWN

SHAPE = (18, 72, 72)


def add_pair(data, name, image, mask):
    for part, array in {"images": image, "masks": mask}.items():
        (data / part).mkdir(exist_ok=True, parents=True)
        save_stack(data / part / f"{name}.tif", array.squeeze(), "ZYX"[-array.squeeze().ndim :])


def example(seed, shape=SHAPE, inverted=False):
    centres = lattice(shape)
    truth = balls(shape, centres + np.random.default_rng(seed).uniform(-2, 2, centres.shape) * (0.3, 1, 1))
    return photograph((truth > 0) != inverted, seed), truth


def samples_of(data, ignore=None):
    return load_samples(find_pairs(data, TrainingSettings()), ModelSettings(), ignore, progress=False)


def f1(tmp_path, model, **options):
    image, truth = example(99, **options)
    result = segment(image, tmp_path / f"with-{model.name}", model=model)
    return bigcell.evaluate(result, truth, axes="ZYX", progress=False)["F1 at IoU 0.5"]


def test_training_from_scratch_on_images_and_volumes_gives_a_working_model(tmp_path):
    for seed, shape in enumerate([SHAPE, SHAPE, SHAPE, (1, 72, 72), (1, 90, 40)]):
        add_pair(tmp_path / "data", seed, *example(seed, shape))
    assert command("train", tmp_path / "data", tmp_path / "model", "--steps", 100) == 0
    assert f1(tmp_path, tmp_path / "model") > 0.95
    assert (tmp_path / "model.png").exists() and not (tmp_path / "model.checkpoint").exists()


@pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")
def test_fine_tuning_teaches_dark_nuclei(tmp_path):
    for seed in range(3):
        add_pair(tmp_path / "data", seed, *example(seed, inverted=True))
    assert command("train", tmp_path / "data", tmp_path / "tuned", "--from", "default", "--steps", 150) == 0
    assert f1(tmp_path, DEFAULT_MODEL, inverted=True) < 0.5 < 0.9 < f1(tmp_path, tmp_path / "tuned", inverted=True)


def test_an_interrupted_training_resumes_to_the_same_model(tmp_path, monkeypatch):
    for seed in range(2):
        add_pair(tmp_path / "data", seed, *example(seed, (1, 72, 72)))
    unbroken = bigcell.train(tmp_path / "data", tmp_path / "unbroken", steps=20, progress=False)
    steps, step = [], loop.Optimiser.step

    def interruptible(self, rate, count):
        steps.append(count)
        if len(steps) == 13:
            raise KeyboardInterrupt
        step(self, rate, count)

    monkeypatch.setattr(loop.Optimiser, "step", interruptible)
    assert [command("train", tmp_path / "data", tmp_path / "resumed", "--steps", 20) for _ in range(2)] == [1, 0]
    assert steps == [*range(1, 14), *range(11, 21)]
    np.testing.assert_equal(load_file(tmp_path / "resumed"), load_file(unbroken))
    assert read_settings(tmp_path / "resumed") == read_settings(unbroken)


def test_training_stops_when_validation_stops_improving(tmp_path):
    add_pair(tmp_path, "true", *example(0, (1, 72, 72)))
    add_pair(tmp_path, "wrong", example(1, (1, 72, 72))[0], np.zeros((72, 72), np.uint16))
    true, wrong = samples_of(tmp_path)
    schedule = loop.Schedule(steps=400, patience=2)
    _, history = loop.fit(
        load_network(DEFAULT_MODEL), Batches(), [wrong], [true], schedule, torch.device("cpu"), tmp_path / "c", False
    )
    assert history.steps[-1] < 100 and history.since_best == 2


def test_all_faults_of_the_data_are_named_at_once(tmp_path, capsys):
    image, mask = example(0)
    add_pair(tmp_path, "good", image, mask)
    add_pair(tmp_path, "cropped", image, mask[:, :60])
    tifffile.imwrite(tmp_path / "images/lonely.tif", image)
    tifffile.imwrite(tmp_path / "masks/stray.tif", mask)
    assert command("train", tmp_path, tmp_path / "model") == 2
    message = capsys.readouterr().err
    assert all(words in message for words in ("lonely.tif has no mask", "stray.tif has no image", "(18, 60, 72)"))
    assert "good" not in message


def test_partly_annotated_data_is_learned_from_only_where_it_is_known(tmp_path):
    image, mask = example(0)
    add_pair(tmp_path, "a_slices", image, mask * np.isin(np.arange(18), (4, 13))[:, None, None])
    add_pair(tmp_path, "b_ignored", image, np.where(np.arange(72) < 36, mask, 65535).astype(np.uint16))
    slices, ignored = samples_of(tmp_path, ignore=65535)
    assert np.flatnonzero((slices.labels != UNKNOWN).any(axis=(1, 2))).tolist() == [4, 13]
    assert (ignored.labels == UNKNOWN).mean() == pytest.approx(0.5, abs=0.02)
    known = Batches(size=32).draw([slices], np.random.default_rng(0))[2]
    assert 0 < known.mean() < 0.5


def test_a_black_and_white_mask_has_a_nucleus_in_each_piece(tmp_path):
    image, mask = example(0)
    add_pair(tmp_path, "a", image, (mask > 0).astype(np.uint8) * 255)
    assert samples_of(tmp_path)[0].labels.max() == mask.max()


def test_the_shipped_model_is_small():
    assert DEFAULT_MODEL.stat().st_size <= 5e6


def test_the_command_fits_tracking_costs_that_a_run_can_use(simulation, tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "FINE_TUNING", tuple(replace(part, movies=2) for part in tracker.FINE_TUNING[:1]))
    assert command("train", simulation / "truth.csv", tmp_path / "costs", "--tracker") == 0
    assert command("track", simulation / "truth.csv", tmp_path / "out", "--tracker", tmp_path / "costs") == 0
    assert bigcell.evaluate(tmp_path / "out", simulation / "truth.csv")["link F1"] > 0.95
    assert (tmp_path / "costs").read_bytes() != SHIPPED_MODEL.read_bytes()
