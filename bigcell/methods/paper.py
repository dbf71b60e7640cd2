"""Cell distance and neighbour distance as Scherr, Löffler, Böhland and Mikut published them: slice by slice."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from bigcell.blocks.grid import expand
from bigcell.methods.common import known_mean, objects, signed
from bigcell.methods.distance import depths_within
from bigcell.methods.method import Finish, Floats, Labels, Method
from bigcell.models.settings import Thresholds, UNetLayout

if TYPE_CHECKING:
    from torch import Tensor

SIGMA, _RADIUS = (0.5, 1.5, 1.5), (2, 6, 6)
_CLOSING = (1, 5, 5)
_SEARCH = 3  # a cell's own widths; a neighbour that far off would give it less than (1/4)^3


def cell_distance(labels: Labels) -> Floats:
    """To the nearest pixel outside the cell, over the largest such distance in the cell's section."""
    distances = np.zeros(labels.shape, np.float32)
    for plane, result in zip(labels, distances, strict=True):
        for label, box in objects(plane):
            tight = expand(box, (1, 1), plane.shape)
            depth = depths_within(plane[tight], label, (1, 1))
            result[tight][plane[tight] == label] = depth / depth.max()
    return distances


def neighbour_distance(labels: Labels) -> Floats:
    """Figure 3: the distance to the nearest other cell, normalised within each cell, inverted, closed and cubed."""
    distances = np.zeros(labels.shape, np.float32)
    for plane, result in zip(labels, distances, strict=True):
        for label, box in objects(plane):
            wide = expand(box, [_SEARCH * max(part.stop - part.start for part in box)] * 2, plane.shape)
            inside = plane[wide] == label
            if not (free := inside | (plane[wide] <= 0)).all():
                gap = ndimage.distance_transform_edt(free)[inside]
                result[wide][inside] = 1 - gap / gap.max()
    return ndimage.grey_closing(distances, _CLOSING) ** 3


def targets(labels: Labels, z_step: float) -> Floats:
    return np.stack([cell_distance(labels), neighbour_distance(labels)])


def loss(predicted: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    from torch.nn.functional import smooth_l1_loss

    return known_mean(smooth_l1_loss(predicted, wanted, reduction="none"), known)


def maps(outputs: Floats, z_step: float, seed: float) -> Floats:
    """Equations 1 and 2. The flood applies 3 and 4, and would take a negative neighbour distance for 0."""
    cell, neighbour = (ndimage.gaussian_filter(output, SIGMA, radius=_RADIUS) for output in outputs)
    return np.stack([cell, np.abs(neighbour)])


METHOD = Method(
    UNetLayout(heads=(1, 1)),
    Thresholds(mask=0.09, seed=0.5, smallest_seed=3, peak=0, debris=0, split=4 / 3, stacked=False),
    signed,
    targets,
    loss,
    Finish(lambda outputs: outputs, maps, lambda z_step: _RADIUS),
    published=True,
)
