"""The shift between two crops, by phase correlation (Kuglin and Hines, 1975)."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from bigcell.tracking.correlation import taper


def peak_shift(before: NDArray, after: NDArray) -> NDArray[np.int64]:
    """The whole voxels that take `before` to `after`. Zero if either is blank."""
    # Without a window, the crops' own edges correlate best, at zero shift.
    window = reduce(np.multiply.outer, map(taper, before.shape))
    # A region that the frame's edge cuts to a prime length would take three times as long.
    shape = np.array([fft.next_fast_len(length, real=True) for length in before.shape])
    cross = fft.rfftn(_windowed(after, window), shape)
    cross *= fft.rfftn(_windowed(before, window), shape).conj()
    cross *= 1 / (np.abs(cross) + 1e-12)
    surface = fft.irfftn(cross, shape, overwrite_x=True)
    return (np.unravel_index(surface.argmax(), surface.shape) + shape // 2) % shape - shape // 2


def _windowed(crop: NDArray, window: NDArray) -> NDArray:
    image = crop.astype(np.float32)
    if crop.dtype.kind == "f":
        np.nan_to_num(image, copy=False, posinf=0, neginf=0)
    image -= image.min()
    image /= image.max() or 1
    image -= image.mean()
    image *= window
    return image
