"""What a method consists of. Each is the `METHOD` of a module here, which is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Index
from bigcell.models.settings import Architecture, Thresholds, UNetLayout

if TYPE_CHECKING:
    from torch import Tensor

Floats = NDArray[np.float32]
Labels = NDArray[np.int32]  # Z, Y, X; negative where nothing was annotated


@dataclass(frozen=True)
class Finish:
    """From the network's outputs to the two maps that every method hands to the flood.

    The first is the relief, whose threshold is the mask. Seeds are where it exceeds the square of the second by
    the seed threshold.
    """

    activate: Callable[["Tensor"], "Tensor"]  # on (batch, outputs, ...), to values between -2 and 2
    maps: Callable[[Floats, float, float], Floats]  # from those, the z step in pixels and the seed threshold
    reach: Callable[[float], Index] = lambda z_step: (0, 0, 0)  # the halo that `maps` needs


@dataclass(frozen=True)
class Method:
    architecture: Architecture | UNetLayout
    thresholds: Thresholds
    network_input: Callable[["Tensor"], "Tensor"]
    targets: Callable[[Labels, float], Floats]  # from labels and the z step: channels from 0 to 1
    loss: Callable[["Tensor", "Tensor", "Tensor"], "Tensor"]  # of outputs, targets, and 1 where those are known
    finish: Finish | None = None  # None if the network gives the two maps itself
    # Whether it goes as in Scherr and others: the images' own pixels, min-max scaling, their schedule and augmentation.
    published: bool = False


def method_named(name: str) -> Method:
    method: Method = import_module(f"bigcell.methods.{name.replace('-', '_')}").METHOD
    return method
