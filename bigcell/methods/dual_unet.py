"""Cell distances and boundaries, fused into one map of the cells (Li and others, 2019, as Scherr and others use it)."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from bigcell.methods import boundary
from bigcell.methods.common import SQUARE, binary_loss, compared_method, known_mean, masked_maps
from bigcell.methods.method import Finish, Floats, Labels
from bigcell.methods.paper import cell_distance
from bigcell.models.settings import UNetLayout

if TYPE_CHECKING:
    from torch import Tensor

_DISTANCE_WEIGHT = 10  # brings the squared error to the size of the other two losses


def targets(labels: Labels, z_step: float) -> Floats:
    _, cells, boundaries = boundary.targets(labels, z_step)
    return np.stack([cell_distance(labels), boundaries, cells])


def loss(predicted: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    distance = known_mean((predicted[:, :1] - wanted[:, :1]) ** 2, known)
    return _DISTANCE_WEIGHT * distance + sum(binary_loss(predicted[:, [i]], wanted[:, [i]], known) for i in (1, 2))


def maps(outputs: Floats, z_step: float, seed: float) -> Floats:
    """The seeds are the eroded mask."""
    return masked_maps(outputs[2] > 0.5, ndimage.minimum_filter(outputs[2], SQUARE))


METHOD = compared_method(
    UNetLayout(heads=(1, 1), pooling=True, fusion=True),
    targets,
    loss,
    Finish(lambda outputs: outputs.sigmoid(), maps, lambda z_step: (0, 1, 1)),
)
