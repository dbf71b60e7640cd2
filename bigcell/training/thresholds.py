"""Fits the thresholds that turn maps into labels."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import whole
from bigcell.evaluation.overlap import Overlap, OverlapScore
from bigcell.methods.distance import Maps
from bigcell.models.settings import Thresholds
from bigcell.segmentation.occupancy import TILE, occupied_tiles
from bigcell.segmentation.predictor import Predictor
from bigcell.segmentation.refine import label_volume
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import Levels, survey_volume
from bigcell.training.samples import Sample, mask_diameter

if TYPE_CHECKING:
    from bigcell.segmentation.slices import SlicePredictor

_AS_IS = Levels(0, 1, 0)
_MOST_SKIPPED = 0.02
_CHOICES = {
    "peak": (0.0, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65),
    "seed": (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7),
    "mask": (0.03, 0.05, 0.07, 0.09, 0.11, 0.13, 0.16, 0.19),
    "debris": (0.02, 0.04, 0.07, 0.1),
    "split": (4 / 3, 1.6, 2.0, 3.0),
}


def predict_image(predictor: "Predictor | SlicePredictor", scaled: NDArray[np.floating], z_step: float) -> Maps:
    return predictor.predict_volume(ModelGrid(scaled.shape, (1.0, 1.0, 1.0), z_step), scaled.astype(np.float32), _AS_IS)


def predict_samples(predictor: "Predictor | SlicePredictor", samples: list[Sample]) -> list[Maps]:
    """A recurrent network sees each clip from its start."""
    if isinstance(predictor, Predictor) or not predictor.network.architecture.remembers:
        return [predict_image(predictor, sample.image, sample.z_step) for sample in samples]
    maps: dict[Sample, Maps] = {}
    for sample in samples:
        grid, state = ModelGrid(sample.image.shape, (1.0, 1.0, 1.0), sample.z_step), None
        for frame in () if sample in maps else sample.sequence or [sample]:
            maps[frame], state = predictor.follow(grid, frame.image.astype(np.float32), _AS_IS, state)
    return [maps[sample] for sample in samples]


def score(samples: list[Sample], maps: list[Maps], thresholds: Thresholds) -> OverlapScore:
    total = OverlapScore()
    for sample, predicted in zip(samples, maps, strict=True):
        total.add(Overlap(label_volume(predicted, thresholds), sample.labels))
    return total


def fit_thresholds(sets: list[list[Sample]], maps: list[list[Maps]], start: Thresholds) -> Thresholds:
    """One threshold at a time, for the best F1 at IoUs from 0.5 to 0.7. Each set counts by its weight."""
    weights = [sum(sample.weight for sample in samples) for samples in sets]

    def merit(thresholds: Thresholds) -> float:
        scores = (score(*both, thresholds) for both in zip(sets, maps, strict=True))
        return float(np.average([np.mean([s.f1(iou) for iou in (0.5, 0.6, 0.7)]) for s in scores], weights=weights))

    best, best_merit = start, merit(start)
    for name, values in _CHOICES.items():
        # Nearest first, so that a tie keeps the value closest to the start.
        for value in sorted(values, key=lambda value: abs(value - getattr(start, name))):
            trial = replace(best, **{name: value})  # type: ignore[arg-type]
            if (trial_merit := merit(trial)) > best_merit:
                best, best_merit = trial, trial_merit
    return best


def are_faint(samples: list[Sample], slices: int) -> bool:
    """Whether a run would skip, as mere noise, the tiles of more than a few of their nuclei."""
    skipped = []
    for sample in (sample for sample in samples if min(sample.image.shape[1:]) >= TILE):
        image, levels = survey_volume(sample.image, (1, 1, 1))
        occupied = occupied_tiles(image, whole(image.shape), slices, levels.noise)
        skipped += (~occupied[*(sample.centres // (slices, TILE, TILE)).T]).tolist()
    return sum(skipped) > _MOST_SKIPPED * len(skipped)


def fit_size_correction(samples: list[Sample], maps: list[Maps], thresholds: Thresholds) -> float:
    """The best outlines lie a little inside the annotated ones, which would bias the estimated diameter."""
    found = (mask_diameter(label_volume(predicted, thresholds)) for predicted in maps)
    ratios = [
        true / d for sample, d in zip(samples, found, strict=True) if d and (true := mask_diameter(sample.labels))
    ]
    return round(float(np.clip(np.median(ratios or [1]), 0.8, 1.25)), 3)
