"""Training a nucleus model, from samples to the model file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from bigcell.errors import InputError
from bigcell.models.devices import choose_device
from bigcell.models.files import DEFAULT_MODEL, load_network, read_settings, save_model
from bigcell.models.integers import measure_ranges
from bigcell.models.network import Network
from bigcell.models.settings import ModelSettings
from bigcell.progress import say
from bigcell.segmentation.predict import make_predictor
from bigcell.settings import TrainingSettings
from bigcell.training.augment import draw_batch
from bigcell.training.dataset import find_pairs, load_samples
from bigcell.training.loop import Schedule, fit
from bigcell.training.picture import draw_training
from bigcell.training.samples import Sample, share_weight
from bigcell.training.thresholds import fit_size_correction, fit_thresholds, predict_sample, score

_VALIDATION_SHARE = 0.15
_FINE_TUNING_RATE = 0.25


@dataclass(frozen=True)
class Split:
    name: str
    training: list[Sample]
    validation: list[Sample]


def train_from_folder(data: Path, dest: Path, settings: TrainingSettings, progress: bool) -> None:
    start = DEFAULT_MODEL if settings.start == "default" else settings.start
    model = read_settings(start) if start else ModelSettings()
    choose_device(settings.device)
    samples = load_samples(find_pairs(data, settings), model, settings.ignore, progress)
    split = split_by_volume(data.name, samples, np.random.default_rng(settings.seed))
    say(
        f"Training on {len(split.training)}, validating on {', '.join(s.name for s in split.validation)}",
        progress,
    )
    steps = settings.steps or (3000 if start else 20000)
    schedule = Schedule(steps, _FINE_TUNING_RATE if start else 1.0, settings.seed)
    train_model([split], dest, model, schedule, settings.device, start, progress)


def split_by_volume(name: str, samples: list[Sample], rng: np.random.Generator, weight: float = 1.0) -> Split:
    """Whole images are held out, since neighbouring slices of one would flatter the model."""
    annotated = [i for i, sample in enumerate(samples) if len(sample.centres)]
    if len(annotated) < 2:
        raise InputError(
            "Training needs two or more images with nuclei, since one is held out. Add one, or cut it in two."
        )
    held_out = set(rng.permutation(annotated)[: max(round(_VALIDATION_SHARE * len(annotated)), 1)].tolist())
    split = Split(name, *([s for i, s in enumerate(samples) if (i in held_out) == held] for held in (False, True)))
    share_weight(split.training, weight)
    share_weight(split.validation, weight)
    return split


def train_model(
    splits: list[Split],
    dest: Path,
    model: ModelSettings,
    schedule: Schedule,
    device: str = "auto",
    start: Path | None = None,
    progress: bool = True,
) -> None:
    """Fit the network, then its thresholds. Writes the model, and a picture beside it."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        network = load_network(start) if start else Network(model.architecture)
    training = [sample for split in splits for sample in split.training]
    validation = [sample for split in splits for sample in split.validation]
    dest.parent.mkdir(parents=True, exist_ok=True)
    checkpoint, picture = (dest.with_name(dest.name + ending) for ending in (".checkpoint", ".png"))
    network, history = fit(network, training, validation, schedule, choose_device(device), checkpoint, progress)

    rng = np.random.default_rng(schedule.seed)
    batches = (draw_batch(training, 16, model.architecture, rng)[0] for _ in range(min(schedule.steps, 32)))
    network.ranges = measure_ranges(network, batches)
    predictor = make_predictor(network, device)
    splits = [split for split in splits if split.validation]
    maps = [[predict_sample(predictor, sample) for sample in split.validation] for split in splits]
    thresholds = fit_thresholds([split.validation for split in splits], maps, model.thresholds)
    all_maps = [predicted for part in maps for predicted in part]
    correction = fit_size_correction(validation, all_maps, thresholds)
    save_model(dest, network, replace(model, thresholds=thresholds, size_correction=correction))
    draw_training(picture, history, validation, all_maps, thresholds)
    checkpoint.unlink()
    say(f"Thresholds: mask {thresholds.mask:g}, seed {thresholds.seed:g}", progress)
    for split, predicted in zip(splits, maps, strict=True):
        say(
            f"Validation F1 at IoU 0.5, {split.name}: {score(split.validation, predicted, thresholds).f1():.3f}",
            progress,
        )
    say(f"Learning curves and overlays: {picture}", progress)
