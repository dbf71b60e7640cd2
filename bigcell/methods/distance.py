"""Cell distance and neighbour distance (Scherr, Löffler, Böhland and Mikut, PLOS ONE, 2020), in 3D."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import expand
from bigcell.kernels import kernel
from bigcell.methods.method import Method
from bigcell.models.settings import Architecture, Thresholds

if TYPE_CHECKING:
    from torch import Tensor

# Maps are stored as 16-bit integers, with this many steps to 1.
UNIT = 2**14
Maps = NDArray[np.int16]  # cell and neighbour distance, then Z, Y, X


def network_input(scaled: "Tensor") -> "Tensor":
    """From 0 for background and 1 for a typical nucleus. The root keeps dim nuclei visible beside bright."""
    return scaled.clamp(0, 6).add_(0.01).sqrt_().sub_(0.1)


def depths_within(labels: NDArray[np.int32], label: int, spacing: tuple[float, ...]) -> NDArray[np.float64]:
    """For each voxel of a nucleus, the distance to the nearest that is known not to belong to it."""
    inside = labels == label
    unbounded = inside | (labels < 0)
    return ndimage.distance_transform_edt(inside if unbounded.all() else unbounded, sampling=spacing)[inside]


def targets(labels: NDArray[np.int32], z_step: float) -> NDArray[np.float32]:
    """Both maps, from 0 to 1. Negative labels mark voxels that were not annotated."""
    maps = np.zeros((2, *labels.shape), np.float32)
    for label, box in enumerate(ndimage.find_objects(labels.clip(0)), start=1):
        if box is None:
            continue
        tight = expand(box, (1, 1, 1), labels.shape)
        inside = labels[tight] == label
        depth = depths_within(labels[tight], label, (z_step, 1, 1))
        radius = depth.max()
        maps[0][tight][inside] = depth / radius
        # Counted in voxels, so that a contact weighs the same in z, however far apart the planes are.
        wide = expand(box, (min(int(radius), 4), int(radius), int(radius)), labels.shape)
        inside = labels[wide] == label
        free = inside | (labels[wide] <= 0)
        if not free.all():
            gap = ndimage.distance_transform_edt(free)[inside] - 1
            maps[1][wide][inside] = (1 - gap / radius).clip(0)
    maps[1] = ndimage.grey_closing(maps[1], size=(1, 3, 3)) ** 3
    return maps


def loss(predicted: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    """Smooth L1 on (batch, 2, slices, y, x), heavier in nuclei and heaviest where they meet."""
    from torch.nn.functional import smooth_l1_loss

    weights = known * (1 + (wanted[:, :1] > 0) + 3 * wanted[:, 1:])
    errors = smooth_l1_loss(predicted, wanted, beta=0.1, reduction="none")
    return (errors * weights).sum() / known.sum().clamp(min=1)


@kernel
def seed_score(cell: int, neighbour: int) -> int:
    return cell - max(neighbour, 0) ** 2 // UNIT


def flood_inputs(
    maps: Maps, mask_threshold: float, seed_threshold: float
) -> tuple[NDArray[np.int16], NDArray[np.bool_], NDArray[np.uint8]]:
    """Relief, mask and seeds."""
    seeds = np.empty(maps.shape[1:], np.uint8)
    _find_seeds(maps[0].ravel(), maps[1].ravel(), int(seed_threshold * UNIT), seeds.ravel())
    return -maps[0], maps[0] > int(mask_threshold * UNIT), seeds


@kernel
def _find_seeds(cell: Maps, neighbour: Maps, level: int, seeds: NDArray[np.uint8]) -> None:
    for i in range(len(cell)):
        seeds[i] = seed_score(cell[i], neighbour[i]) > level


METHOD = Method(Architecture(), Thresholds(), network_input, targets, loss)
