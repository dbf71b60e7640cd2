"""What a reader finds in a source, before the user's options have their say."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bigcell.errors import InputError
from bigcell.movie.arrays import LazyArray

UNKNOWN_AXIS = "?"

_AXIS_NAMES = {"T": ("t", "time", "frame"), "C": ("c", "ch", "channel", "s"), "Z": "z", "Y": "y", "X": "x"}
# Of a scale. Less than this moves no voxel of a frame by half its size.
_NEGLIGIBLE_SHEAR = 1e-5


@dataclass
class Stored:
    array: LazyArray
    axes: str  # a letter out of TCZYX, or UNKNOWN_AXIS, for each
    kind: str  # the format, in words
    origin: str = ""  # where the axes and sizes were read
    sizes: dict[str, float] = field(default_factory=dict)  # micrometres per voxel, by axis
    channels: list[str] = field(default_factory=list)
    # Where the first voxel lies, in voxels: Z, Y, X, or an array of those by channel and frame.
    offsets: ArrayLike = (0.0, 0.0, 0.0)
    time_step: float | None = None  # seconds
    position: str | None = None  # which was picked, if there are several
    file_axes: int = 0  # leading axes that run over files
    remarks: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        """The local file or folder that holds the voxels; of many files, the first."""
        return self.array.paths


def axis_letter(name: Any) -> str:
    return next((a for a, names in _AXIS_NAMES.items() if str(name).lower() in tuple(names)), UNKNOWN_AXIS)


def scale_and_shift(name: object, affine: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of a matrix of N rows and N + 1 columns. Any other kind of transform is refused."""
    matrix = np.array(affine, np.float64)
    scale, shift = matrix.diagonal(), matrix[:, -1]
    if (scale <= 0).any() or (np.abs(matrix[:, :-1] - np.diag(scale)) > _NEGLIGIBLE_SHEAR * scale[:, None]).any():
        raise not_aligned(name)
    return scale, shift


def not_aligned(name: object) -> InputError:
    return InputError(
        f"{name} declares a shear, a rotation or a mirroring, so its voxels do not lie on the axes of the specimen. "
        "Deskew or fuse it first, with BigStitcher for example."
    )
