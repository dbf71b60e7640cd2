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
    cross = _spectrum(after, window) * _spectrum(before, window).conj()
    cross /= np.abs(cross) + 1e-12
    surface = fft.irfftn(cross, before.shape, overwrite_x=True)
    shape = np.array(before.shape)
    return (np.unravel_index(surface.argmax(), before.shape) + shape // 2) % shape - shape // 2


def _spectrum(crop: NDArray, window: NDArray) -> NDArray:
    image = crop.astype(np.float32)
    if crop.dtype.kind == "f":
        np.nan_to_num(image, copy=False, posinf=0, neginf=0)
    image -= image.min()
    image /= image.max() or 1
    image -= image.mean()
    image *= window
    return fft.rfftn(image, overwrite_x=True)
