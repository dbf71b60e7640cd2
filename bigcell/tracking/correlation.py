"""Motion between two thumbnails, by windowed phase correlation on a coarse grid of regions."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from bigcell.tracking.frames import Thumbnail

REGION = 24  # voxels, about eight nuclei
WHITENING = 0.5  # full whitening lets the noise in a smooth image's empty high frequencies pick the peak


def phase_shift(before: NDArray, after: NDArray) -> tuple[NDArray, float]:
    """The shift in voxels that takes `before` to `after`, and how alike they then are, from 0 to 1."""
    # Without a window, the crops' own edges correlate best, at zero shift.
    window = reduce(np.multiply.outer, [taper(size) for size in before.shape])
    first, second = (fft.rfftn((image - (image * window).sum() / window.sum()) * window) for image in (before, after))
    first, second = (s / (np.abs(s) + 1e-3 * np.abs(s).max() + 1e-9) ** WHITENING for s in (first, second))
    surface = fft.irfftn(second * first.conj(), before.shape)
    energy = np.sqrt(_energy(first, before.shape) * _energy(second, before.shape))
    if energy < 1e-6:
        return np.zeros(before.ndim), 0.0
    peak = np.unravel_index(surface.argmax(), surface.shape)
    shift = np.zeros(before.ndim)
    for axis, size in enumerate(surface.shape):
        line = surface[(*peak[:axis], slice(None), *peak[axis + 1 :])]
        low, top, high = line.take(peak[axis] + np.arange(-1, 2), mode="wrap")
        between = (high - low) / (2 * (2 * top - low - high) + 1e-12)
        shift[axis] = (peak[axis] + size // 2) % size - size // 2 + between
    return shift, float(surface[peak] / energy)


def image_flow(before: Thumbnail, after: Thumbnail, positions: NDArray) -> NDArray:
    """How far the tissue at each of `positions` in `before` has moved in `after`, in micrometres."""
    voxel = np.array(before.voxel_size)
    first, second = before.image.astype(np.float32), _resampled(after, before)
    whole, _ = phase_shift(first, second)
    jump = np.round(whole)
    second = ndimage.shift(second, -jump, order=0)

    shape = np.array(first.shape)
    size = np.minimum(shape, REGION if shape[0] > 1 else 2 * REGION)
    counts = np.ceil((shape - size) / (0.75 * size)).astype(int) + 1
    stride = (shape - size) / np.maximum(counts - 1, 1)
    at = ((positions - before.origin) / voxel - (size - 1) / 2) / np.maximum(stride, 1)
    # A trace of the whole picture's shift fills regions that have nothing to say.
    weights = np.full(counts, 1e-3)
    shifts = weights[..., None] * (whole - jump)
    for region in np.unique(np.clip(np.round(at), 0, counts - 1).astype(int), axis=0):
        start = np.round(region * stride).astype(int)
        box = tuple(slice(a, a + n) for a, n in zip(start, size, strict=True))
        shift, likeness = phase_shift(first[box], second[box])
        if (np.abs(shift) <= size / 3).all():
            weights[tuple(region)] = likeness**2 + 1e-3
            shifts[tuple(region)] = (likeness**2 + 1e-3) * shift

    def sample(grid: NDArray) -> NDArray:
        return ndimage.map_coordinates(grid, at.T, order=1, mode="nearest")

    local = np.column_stack([sample(shifts[..., axis]) for axis in range(3)]) / sample(weights)[:, None]
    return (jump + local) * voxel


def taper(size: int) -> NDArray:
    return np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)


def _energy(spectrum: NDArray, shape: tuple[int, ...]) -> float:
    """The sum of squares of the image that has this half spectrum."""
    power = np.abs(spectrum) ** 2
    return float((power.sum() + power[..., 1 : (shape[-1] + 1) // 2].sum()) / np.prod(shape))


def _resampled(picture: Thumbnail, grid: Thumbnail) -> NDArray:
    image = picture.image.astype(np.float32)
    if (image.shape, picture.voxel_size, picture.origin) == (grid.image.shape, grid.voxel_size, grid.origin):
        return image
    scale = np.divide(grid.voxel_size, picture.voxel_size)
    offset = np.subtract(grid.origin, picture.origin) / picture.voxel_size
    return ndimage.affine_transform(image, scale, offset, grid.image.shape, order=1, mode="nearest")
