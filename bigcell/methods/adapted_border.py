"""One decoder for the mask; one for background, eroded cells and thickened borders (Scherr and others, S2)."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from bigcell.methods.border import borders
from bigcell.methods.common import SQUARE, binary_loss, class_loss, compared_method, masked_maps, one_hot
from bigcell.methods.method import Finish, Floats, Labels
from bigcell.models.settings import UNetLayout

if TYPE_CHECKING:
    from torch import Tensor


def targets(labels: Labels, z_step: float) -> Floats:
    thick = ndimage.grey_closing(ndimage.maximum_filter(borders(labels), SQUARE), SQUARE)
    return np.concatenate([[labels > 0], one_hot(ndimage.minimum_filter(labels > 0, SQUARE), thick)])


def loss(logits: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    return binary_loss(logits[:, :1], wanted[:, :1], known) + class_loss(logits[:, 1:], wanted[:, 1:], known)


def activate(logits: "Tensor") -> "Tensor":
    from torch import cat

    return cat([logits[:, :1].sigmoid(), logits[:, 1:].softmax(1)], 1)


def maps(outputs: Floats, z_step: float, seed: float) -> Floats:
    """Equations s5 and s6."""
    cell, _, eroded, border = outputs
    return masked_maps(cell > 0.5, eroded * (1 - border))


METHOD = compared_method(UNetLayout(heads=(1, 3)), targets, loss, Finish(activate, maps))
