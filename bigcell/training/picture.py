"""The picture that a training leaves beside its model."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bigcell.methods.distance import Maps
from bigcell.models.settings import Thresholds
from bigcell.overlay import outlined
from bigcell.segmentation.refine import label_volume
from bigcell.training.loop import History
from bigcell.training.samples import Sample

_SIDE = 160


def draw_training(
    path: Path, history: History, samples: list[Sample], maps: list[Maps], thresholds: Thresholds
) -> None:
    figure = Figure(figsize=(15, 10), layout="constrained")
    curves, *panels = figure.subplots(2, 3).ravel()
    curves.plot(history.steps, history.training, label="training, augmented")
    curves.plot(history.steps, history.validation, label="validation")
    curves.set(xlabel="step", ylabel="loss")
    curves.legend()
    for panel in panels:
        panel.axis("off")
    for panel, index in zip(panels, np.unique(np.linspace(0, len(samples) - 1, len(panels)).astype(int)), strict=False):
        sample = samples[index]
        centre = sample.centres[len(sample.centres) // 2] if len(sample.centres) else (0, 0, 0)
        corner = np.minimum(np.subtract(centre[1:], _SIDE // 2), np.subtract(sample.image.shape[1:], _SIDE)).clip(0)
        crop = (centre[0], *(slice(start, start + _SIDE) for start in corner))
        found = label_volume(maps[index], thresholds)[crop]
        panel.imshow(outlined(sample.image[crop], (sample.labels[crop], (0, 0.8, 1)), (found, (1, 0.6, 0))))
        panel.set_title(sample.name, parse_math=False)
    figure.suptitle("Validation data: annotation in blue, prediction in orange")
    figure.savefig(path, dpi=100)
