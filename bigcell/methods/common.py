"""What several methods share. Tensors are (batch, channels, slices, y, x); `known` has one channel."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import Box, Index
from bigcell.methods.method import Finish, Floats, Labels, Method
from bigcell.models.settings import Thresholds, UNetLayout

if TYPE_CHECKING:
    from torch import Tensor

Flags = NDArray[np.bool_]
SQUARE = (1, 3, 3)
# The relief runs from here to 1 inside a mask, and is 0 outside.
LOWEST_RELIEF = 0.25
PLAIN_THRESHOLDS = Thresholds(mask=LOWEST_RELIEF / 2, seed=0.5, peak=0, debris=0, split=None)


def signed(scaled: "Tensor") -> "Tensor":
    """From a frame's minimum at 0 and its maximum at 1, to -1 and 1."""
    return 2 * scaled - 1


def objects(labels: Labels) -> Iterator[tuple[int, Box]]:
    return ((label, box) for label, box in enumerate(ndimage.find_objects(labels.clip(0)), start=1) if box)


def near_another(labels: Labels, size: Index = SQUARE) -> Flags:
    """The voxels that have a nucleus other than their own within a box of this size."""
    labels, beyond = labels.clip(0), np.iinfo(np.int32).max
    lowest = ndimage.minimum_filter(np.where(labels > 0, labels, beyond), size)
    return (ndimage.maximum_filter(labels, size) > labels) | (lowest < labels)


def one_hot(*classes: Flags) -> Floats:
    """The background, then these classes. A later one wins over an earlier."""
    numbers = np.max([flags * np.uint8(number) for number, flags in enumerate(classes, start=1)], axis=0)
    return np.array([numbers == number for number in range(len(classes) + 1)], np.float32)


def known_mean(values: "Tensor", known: "Tensor") -> "Tensor":
    """Summed over the channels."""
    return (values * known).sum() / known.sum().clamp(min=1)


def cross_entropy(logits: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    return known_mean(-wanted * logits.log_softmax(1), known)


def dice(chances: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    """The loss of each channel, over the whole batch.

    It is 0 for one that is absent, whose steep gradient would teach the network never to give a rare class.
    """
    shared, total = ((known * x).sum((0, 2, 3, 4)) for x in (chances * wanted, chances**2 + wanted**2))
    return (1 - (2 * shared + 1) / (total + 1)) * ((known * wanted).sum((0, 2, 3, 4)) >= 1)


def class_loss(logits: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    """Cross entropy, plus k / 2 times the Dice loss of each class k; the background is class 0."""
    losses = dice(logits.softmax(1), wanted, known)
    return cross_entropy(logits, wanted, known) + sum(k / 2 * loss for k, loss in enumerate(losses))


def binary_loss(logits: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    """`class_loss` for one channel with a sigmoid."""
    from torch import cat

    return class_loss(cat([0 * logits, logits], 1), cat([1 - wanted, wanted], 1), known)


def two_maps(relief: Floats, seed_score: Floats) -> Floats:
    """The maps that give this relief, and this score wherever the relief is no lower."""
    return np.stack([relief, np.sqrt((relief - seed_score).clip(0))])


def masked_maps(mask: Flags, seed_score: Floats) -> Floats:
    """The flood runs down the seed score, as far as the mask reaches."""
    return two_maps(np.where(mask, LOWEST_RELIEF + (1 - LOWEST_RELIEF) * seed_score, 0), seed_score)


def compared_method(
    layout: UNetLayout,
    targets: Callable[[Labels, float], Floats],
    loss: Callable[["Tensor", "Tensor", "Tensor"], "Tensor"],
    finish: Finish,
) -> Method:
    return Method(layout, PLAIN_THRESHOLDS, signed, targets, loss, finish, published=True)
