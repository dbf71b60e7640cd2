"""Training a nucleus model, from samples to the model file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bigcell.errors import InputError
from bigcell.methods.method import Floats, Labels, method_named
from bigcell.models.devices import choose_device
from bigcell.models.files import build_network, load_network, save_model
from bigcell.models.integers import measure_ranges
from bigcell.models.network import Network
from bigcell.models.settings import ModelSettings
from bigcell.progress import say
from bigcell.segmentation.predict import make_predictor
from bigcell.segmentation.refine import label_volume
from bigcell.settings import TrainingSettings, path
from bigcell.training.augment import Batches
from bigcell.training.dataset import find_pairs, load_samples, mask_diameters
from bigcell.training.loop import Schedule, fit
from bigcell.training.picture import draw_training
from bigcell.training.recipes import adapted, recipe, starting_point
from bigcell.training.samples import Sample, share_weight
from bigcell.training.thresholds import (
    are_faint,
    fit_size_correction,
    fit_thresholds,
    predict_image,
    predict_samples,
    score,
)

_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Split:
    name: str
    training: list[Sample]
    validation: list[Sample]


def train_nuclei(data: Any, dest: Path, settings: TrainingSettings, progress: bool) -> None:
    """`data` is a folder of images and masks, or the movie that `settings.points` marks."""
    start, model = starting_point(settings)
    choose_device(settings.device)
    if settings.points is None:
        pairs = find_pairs(path(data), settings)
        diameters = mask_diameters(pairs, settings.ignore)
        model = adapted(model, float(np.median(diameters)), frames=1)
        if method_named(model.method).published:
            diameters = [model.diameter] * len(pairs)  # so that none is resampled
        name, samples = path(data).name, load_samples(pairs, model, settings.ignore, progress, diameters)
    else:
        from bigcell.training.points import MarkedMovie

        marked = MarkedMovie.of(data, settings, progress)
        model = adapted(model, marked.diameter / marked.movie.voxel_size[2], marked.movie.shape[0])
        if model.remembers and marked.movie.calibrated:
            model = replace(model, usual_micrometres=marked.diameter)
        drafter = _drafter(start, model, settings.device) if start and not method_named(model.method).finish else None
        name, samples = "masks grown from the points", marked.samples(model, drafter, progress)
    split = split_by_volume(name, samples, np.random.default_rng(settings.seed))
    held_out = ", ".join(sample.name for sample in split.validation[:8]) + " and more" * (len(split.validation) > 8)
    say(f"Training on {len(split.training)}, validating on {held_out}", progress)
    schedule, batches = recipe(model, split.training, settings, fine_tuning=start is not None)
    train_model([split], dest, model, schedule, settings.device, start, progress, batches)


def _drafter(start: Path, model: ModelSettings, device: str) -> Callable[[Floats], Labels]:
    predictor = make_predictor(load_network(start), model, device)
    return lambda image: label_volume(predict_image(predictor, image, 1), model.thresholds)


def split_by_volume(name: str, samples: list[Sample], rng: np.random.Generator, weight: float = 1.0) -> Split:
    """Whole images or clips are held out, since neighbouring slices or frames would flatter the model."""
    groups = [(sample.sequence or [sample])[0] for sample in samples]
    annotated = list(dict.fromkeys(group for group, s in zip(groups, samples, strict=True) if len(s.centres)))
    if len(annotated) < 2:
        raise InputError(
            "Training needs two or more images with nuclei, since one is held out. Add one, or cut it in two."
        )
    count = max(round(_VALIDATION_SHARE * len(annotated)), 1)
    held_out = {annotated[i] for i in rng.permutation(len(annotated))[:count]}
    parts = ([s for s, g in zip(samples, groups, strict=True) if (g in held_out) == held] for held in (False, True))
    split = Split(name, *parts)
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
    batches: Batches | None = None,
) -> None:
    """Fit the network, then its thresholds. Writes the model, and a picture beside it."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        network = load_network(start) if start else build_network(model.architecture)
    batches = batches or Batches(method_named(model.method), model.architecture)
    training = [sample for split in splits for sample in split.training]
    validation = [sample for split in splits for sample in split.validation]
    dest.parent.mkdir(parents=True, exist_ok=True)
    checkpoint, picture = (dest.with_name(dest.name + ending) for ending in (".checkpoint", ".png"))
    network, history = fit(
        network, batches, training, validation, schedule, choose_device(device), checkpoint, progress
    )

    if isinstance(network, Network):
        rng = np.random.default_rng(schedule.seed)
        network.ranges = measure_ranges(
            network, (batches.draw(training, rng)[0] for _ in range(min(schedule.steps, 32)))
        )
    predictor = make_predictor(network, model, device)
    splits = [split for split in splits if split.validation]
    maps = [predict_samples(predictor, split.validation) for split in splits]
    all_maps, thresholds = [predicted for part in maps for predicted in part], model.thresholds
    if isinstance(network, Network):  # the papers' thresholds are fixed
        thresholds = fit_thresholds([split.validation for split in splits], maps, thresholds)
        model = replace(model, faint=are_faint(validation, model.architecture.slices))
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
