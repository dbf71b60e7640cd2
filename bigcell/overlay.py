"""Pictures of images with outlines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import find_boundaries


def outlined(
    image: NDArray[Any], *layers: tuple[NDArray[Any], tuple[float, float, float]], row_height: float = 1
) -> NDArray[np.float64]:
    """A plane as RGB, enlarged if it is small, with the outlines of each (labels, colour) on top."""
    image = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
    low, high = np.quantile(image, [0.02, 0.999])
    zoom = max(500 / max(image.shape[0] * row_height, image.shape[1]), 1)

    def enlarged(plane: NDArray[Any]) -> NDArray[Any]:
        return plane.repeat(max(round(zoom * row_height), 1), axis=0).repeat(round(zoom), axis=1)

    grey = ((image - low) / ((high - low) or 1)).clip(0, 1) ** 0.7
    picture = enlarged(grey)[..., None].repeat(3, axis=2)
    for labels, colour in layers:
        picture[find_boundaries(enlarged(labels.clip(0)), mode="inner")] = colour
    return picture
