"""What a reader finds in a source, before the user's options have their say."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

UNKNOWN_AXIS = "?"

_AXIS_NAMES = {"T": ("t", "time", "frame"), "C": ("c", "ch", "channel", "s"), "Z": "z", "Y": "y", "X": "x"}


@dataclass
class Stored:
    array: Any  # lazy and picklable, with a shape and a dtype, and indexed by integers and slices
    chunks: tuple[int, ...]  # the smallest piece that can be decoded
    axes: str  # a letter out of TCZYX, or UNKNOWN_AXIS, for each
    kind: str  # the format, in words
    origin: str = ""  # where the axes and sizes were read
    sizes: dict[str, float] = field(default_factory=dict)  # micrometres per voxel, by axis
    channels: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # the files or folders that hold the voxels
    file_axes: int = 0  # leading axes that run over files
    remarks: list[str] = field(default_factory=list)


def axis_letter(name: Any) -> str:
    return next((a for a, names in _AXIS_NAMES.items() if str(name).lower() in tuple(names)), UNKNOWN_AXIS)
