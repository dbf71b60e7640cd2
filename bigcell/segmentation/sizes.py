"""The one definition of a typical nucleus's diameter, shared by training and by runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def sampled(cells: int) -> slice:
    """Enough of a frame's cells for a median, so that its memory does not grow with them."""
    return slice(None, None, 1 + cells // 2**18)


def typical(values: NDArray[Any], weights: NDArray[np.float64]) -> float:
    """The weighted median."""
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def label_sizes(labels: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The voxels and the planes of each object."""
    volumes = np.bincount(labels.ravel())[1:]
    planes = [box[0].stop - box[0].start for box in ndimage.find_objects(labels) if box]
    return volumes[volumes > 0], np.array(planes, np.int64)


def section_diameters(volumes: NDArray[np.int64], planes: NDArray[np.int64]) -> NDArray[np.float64]:
    """Pixels across each object's largest section, were it an ellipsoid that spans so many planes."""
    mean_over_largest = 2 / 3 + 1 / (3 * planes**2)
    return 2 * np.sqrt(volumes / planes / mean_over_largest / np.pi)


def typical_diameter(volumes: NDArray[np.int64], planes: NDArray[np.int64]) -> float:
    """In pixels. Larger objects count for more, so that specks and cut nuclei matter little."""
    diameters = section_diameters(volumes, planes)
    return typical(diameters, diameters)
