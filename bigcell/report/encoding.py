"""Pictures, colours and arrays in the forms that a page can hold."""

import base64
import colorsys
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Successive hues are far apart, and all show on black and on white.
_RGB = [bytes(round(255 * v) for v in colorsys.hsv_to_rgb(0.08 + i * 0.381966, 0.8, 0.92)) for i in range(34)]
COLOURS = [f"#{rgb.hex()}" for rgb in _RGB]
# After 0 for nothing, the values of an overlay: an object that is no tracked cell, the cell in question, the others.
UNTRACKED, SUBJECT, FIRST_COLOUR = 1, 2, 3
_PALETTE = bytes([0, 0, 0, 140, 140, 140, 255, 255, 255]) + b"".join(_RGB)


def colour_of(numbers: NDArray[np.int64]) -> NDArray[np.uint8]:
    return (numbers % len(COLOURS)).astype(np.uint8)


def as_text(values: NDArray[Any]) -> str:
    return base64.b64encode(np.ascontiguousarray(values).tobytes()).decode()


def jpeg(plane: NDArray[np.uint8], most_bytes: int) -> str:
    """A data URL. The picture is shrunk only if it would take more room than given."""
    image = Image.fromarray(plane)
    while len(data := _saved(image, format="jpeg", quality=85)) > most_bytes and max(image.size) > 8:
        image = image.resize((-(-3 * image.width // 4), -(-3 * image.height // 4)), Image.Resampling.BOX)
    return f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"


def overlay_png(values: NDArray[np.uint8]) -> str:
    """A data URL, clear where `values` is 0."""
    image = Image.fromarray(values)
    image.putpalette(_PALETTE)
    data = _saved(image, format="png", transparency=0, compress_level=4)
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def _saved(image: Image.Image, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, **options)
    return file.getvalue()
