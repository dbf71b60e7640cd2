"""Background, cell, contour and a marker map, merged by fast marching (Arbelle, Cohen and Riklin Raviv)."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from bigcell.blocks.grid import Index
from bigcell.methods.common import (
    LOWEST_RELIEF,
    PLAIN_THRESHOLDS,
    SQUARE,
    binary_loss,
    cross_entropy,
    near_another,
    objects,
    one_hot,
    two_maps,
)
from bigcell.methods.marching import arrival_times
from bigcell.methods.method import Finish, Floats, Labels, Method
from bigcell.models.settings import UNetLayout

if TYPE_CHECKING:
    from torch import Tensor

# In pixels of the model's grid, where a nucleus is 12 to 16 across.
_MARKER_RADIUS, CAP = 3.0, 16.0
_CONTOUR_SPEED = 0.4
_MARKER_WEIGHT = 3


def targets(labels: Labels, z_step: float) -> Floats:
    """A marker is a small ball around a nucleus's centroid. It stays clear of the neighbours."""
    contacts, markers = near_another(labels, (3, 3, 3)), np.zeros(labels.shape, np.float32)
    contour = (labels > 0) & (near_another(labels) | ndimage.maximum_filter(labels == 0, SQUARE))
    # However far apart the planes are, the nearest holds most of the ball's width.
    spacing = np.array([min(z_step, _MARKER_RADIUS), 1, 1])
    for label, box in objects(labels):
        inside = labels[box] == label
        voxels = np.argwhere(inside)
        offsets = np.linalg.norm((voxels - voxels.mean(axis=0)) * spacing, axis=1)
        ball = (_MARKER_RADIUS + 0.5 - offsets).clip(0, 1)
        clear = ball * ~contacts[box][inside]
        markers[box][inside] = clear if clear.sum() > ball.sum() / 3 else ball
    return np.concatenate([one_hot(labels > 0, contour), [markers]])


def loss(logits: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    markers = binary_loss(logits[:, 3:], wanted[:, 3:], known)
    return cross_entropy(logits[:, :3], wanted[:, :3], known) + _MARKER_WEIGHT * markers


def activate(logits: "Tensor") -> "Tensor":
    from torch import cat

    return cat([logits[:, :3].softmax(1), logits[:, 3:].sigmoid()], 1)


def maps(outputs: Floats, z_step: float, seed: float) -> Floats:
    """The relief falls with the distance from the nearest marker, so the flood gives each voxel to that marker."""
    background, cell, contour, markers = outputs
    times = arrival_times((cell + _CONTOUR_SPEED * contour) * (background < 0.5), markers > seed, z_step, CAP)
    return two_maps(np.where(times < CAP, 1 - (1 - LOWEST_RELIEF) * times / CAP, 0), markers)


def reach(z_step: float) -> Index:
    """The front gets no further than the cap, but the scheme spreads a trace further. At twice, none is left."""
    return math.ceil(2 * CAP / z_step), int(2 * CAP), int(2 * CAP)


METHOD = Method(
    UNetLayout(heads=(4,), width=16, levels=4, context=3, pooling=True, recurrent=True, remembers=True),
    PLAIN_THRESHOLDS,
    lambda scaled: scaled.clamp(-2, 6),
    targets,
    loss,
    Finish(activate, maps, reach),
)
