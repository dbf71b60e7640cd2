"""An annotated image as the network sees it: at the model's scale, with its targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.methods import distance
from bigcell.models.settings import ModelSettings
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.sizes import label_sizes, typical_diameter
from bigcell.segmentation.survey import survey_volume

UNKNOWN = -1


@dataclass
class Sample:
    name: str
    image: NDArray[np.float16]  # Z, Y, X; background at 0 and a typical nucleus at 1
    labels: NDArray[np.int32]  # UNKNOWN where nothing was annotated
    targets: NDArray[np.uint8]  # both maps, with 1 stored as 255
    centres: NDArray[np.int64]  # a voxel in each nucleus
    z_step: float  # pixels
    weight: float = 1.0  # how often it is drawn, relative to the others


def mask_diameter(labels: NDArray[np.int32]) -> float | None:
    """Pixels across a typical nucleus."""
    volumes, planes = label_sizes(labels.clip(0))
    return typical_diameter(volumes, planes) if len(planes) else None


def make_sample(
    name: str,
    image: NDArray[Any],
    labels: NDArray[np.int32],
    z_step: float,
    diameter: float,
    model: ModelSettings,
) -> Sample:
    """`z_step` and `diameter` are in pixels of the image."""
    grid = ModelGrid.fit(image.shape, (z_step, 1.0, 1.0), diameter, model)
    binned, levels = survey_volume(image, grid.bins)
    scaled = grid.resample_volume(binned, levels)
    planes, rows, columns = (
        np.minimum(((np.arange(n) + 0.5) * step).astype(int), size - 1)
        for n, step, size in zip(grid.shape, grid.step, image.shape, strict=True)
    )
    # Where only some planes are annotated, each takes the place of the nearest one that is kept.
    annotated = (labels != UNKNOWN).any(axis=(1, 2))
    for plane in np.flatnonzero(annotated):
        nearest = min(int((plane + 0.5) / grid.step[0]), len(planes) - 1)
        if not annotated[planes[nearest]]:
            planes[nearest] = plane
    labels = labels[np.ix_(planes, rows, columns)]
    z_step *= grid.step[0] / grid.step[1]
    targets = np.rint(distance.targets(labels, z_step) * 255).astype(np.uint8)
    return Sample(name, scaled.clip(-8, 64).astype(np.float16), labels, targets, np.argwhere(targets[0] == 255), z_step)


def share_weight(samples: list[Sample], total: float = 1.0) -> None:
    """Crowded samples are drawn more often, but not so often that they crowd out the rest."""
    weights = np.sqrt([len(np.unique(sample.labels[tuple(sample.centres.T)])) + 5 for sample in samples])
    for sample, weight in zip(samples, weights, strict=True):
        sample.weight = float(total * weight / weights.sum())
