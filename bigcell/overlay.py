"""Pictures of images with outlines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Colour = tuple[float, float, float]
ORANGE = (1, 0.6, 0)


def grey(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Stretched between its own quantiles, with dim parts lifted."""
    image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    low, high = np.quantile(image, [0.02, 0.999])
    return (255 * ((image - low) / ((high - low) or 1)).clip(0, 1) ** 0.7).astype(np.uint8)


def enlarged(plane: NDArray[Any], side: int, row_height: float = 1) -> NDArray[Any]:
    """With each pixel repeated until the longer side is about `side`, so that outlines come out thin."""
    zoom = max(side / max(plane.shape[0] * row_height, plane.shape[1]), 1)
    return plane.repeat(max(round(zoom * row_height), 1), axis=0).repeat(round(zoom), axis=1)


def boundaries(labels: NDArray[Any], width: int = 1) -> NDArray[np.bool_]:
    """The pixels of each object that lie `width` or less from its edge."""
    edge = np.zeros(labels.shape, bool)
    for marks, values in ((edge, labels), (edge.T, labels.T)):
        differs = values[width:] != values[:-width]
        marks[width:] |= differs
        marks[:-width] |= differs
    return edge & (labels > 0)


def outlined(
    image: NDArray[Any], *layers: tuple[NDArray[Any], Colour], row_height: float = 1, side: int = 500
) -> NDArray[np.uint8]:
    """A plane as RGB, enlarged if it is small, with the outlines of each (labels, colour) on top."""
    picture = enlarged(grey(image), side, row_height)[..., None].repeat(3, axis=2)
    for labels, colour in layers:
        picture[boundaries(enlarged(labels, side, row_height))] = np.multiply(colour, 255)
    return picture
