"""An annotated image as the network sees it: at the model's scale, with its targets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.methods.method import method_named
from bigcell.models.settings import ModelSettings
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.sizes import label_sizes, typical_diameter
from bigcell.segmentation.survey import extreme_levels, survey_volume

UNKNOWN = -1


@dataclass(eq=False)
class Sample:
    name: str
    image: NDArray[np.float16]  # Z, Y, X, between the method's levels
    labels: NDArray[np.int32]  # UNKNOWN where nothing was annotated
    targets: NDArray[np.uint8]  # the method's, with 1 stored as 255
    centres: NDArray[np.int64]  # a voxel in each nucleus
    z_step: float  # pixels
    weight: float = 1.0  # how often it is drawn, relative to the others
    emphasis: float = 1.0  # a factor in that
    sequence: list["Sample"] = field(default_factory=list, repr=False)  # the frames of its clip, if it is of a movie

    def around(self, count: int, rng: np.random.Generator) -> list["Sample"]:
        """So many frames in a row, this one among them. A clip turns back at its ends; a lone image repeats."""
        if count == 1 or len(self.sequence) < 2:
            return [self] * count
        there_and_back = self.sequence + self.sequence[-2:0:-1]
        first = self.sequence.index(self) - int(rng.integers(count // 2, count))
        return [there_and_back[(first + step) % len(there_and_back)] for step in range(count)]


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
    return sample_of(name, scale_image(image, grid, model), labels_on(grid, labels), grid.z_step, model)


def scale_image(image: NDArray[Any], grid: ModelGrid, model: ModelSettings) -> NDArray[np.float32]:
    binned, levels = survey_volume(image, grid.bins)
    return grid.resample_volume(binned, extreme_levels(binned) if method_named(model.method).published else levels)


def labels_on(grid: ModelGrid, labels: NDArray[np.int32]) -> NDArray[np.int32]:
    planes, rows, columns = (
        np.minimum(((np.arange(n) + 0.5) * step).astype(int), size - 1)
        for n, step, size in zip(grid.shape, grid.step, labels.shape, strict=True)
    )
    # Where only some planes are annotated, each takes the place of the nearest one that is kept.
    annotated = (labels != UNKNOWN).any(axis=(1, 2))
    for plane in np.flatnonzero(annotated):
        nearest = min(int((plane + 0.5) / grid.step[0]), len(planes) - 1)
        if not annotated[planes[nearest]]:
            planes[nearest] = plane
    return labels[np.ix_(planes, rows, columns)]


def sample_of(
    name: str, scaled: NDArray[np.float32], labels: NDArray[np.int32], z_step: float, model: ModelSettings
) -> Sample:
    """From arrays on the model's grid."""
    method = method_named(model.method)
    targets = np.rint(method.targets(labels, z_step) * 255).astype(np.uint8)
    centres = _middle_voxels(labels) if method.finish else np.argwhere(targets[0] == 255)
    return Sample(name, scaled.clip(-8, 64).astype(np.float16), labels, targets, centres, z_step)


def _middle_voxels(labels: NDArray[np.int32]) -> NDArray[np.int64]:
    nuclei = ndimage.value_indices(labels.clip(0), ignore_value=0).values()
    return np.array([[axis[len(axis) // 2] for axis in voxels] for voxels in nuclei], np.int64).reshape(-1, 3)


def share_weight(samples: list[Sample], total: float = 1.0) -> None:
    """Crowded samples are drawn more often, but not so often that they crowd out the rest."""
    weights = np.sqrt([len(np.unique(sample.labels[tuple(sample.centres.T)])) + 5 for sample in samples])
    weights *= [sample.emphasis for sample in samples]
    for sample, weight in zip(samples, weights, strict=True):
        sample.weight = float(total * weight / weights.sum())
