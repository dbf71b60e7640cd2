"""What a reader finds in a source, before the user's options have their say."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

UNKNOWN_AXIS = "?"

_MICROMETRES = {"nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6, "angstrom": 1e-4}
_SPELLINGS = {"\\u00b5": "u", "\u00b5": "u", "\u03bc": "u", "meter": "m", "metre": "m", "micron": "um"}
_SPELLINGS |= {"micro": "u", "nano": "n", "milli": "m", "centi": "c"}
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


def micrometres(length: Any, unit: Any) -> float | None:
    """None unless this is a positive length in a physical unit."""
    name = str(unit).strip().lower().removesuffix("s")
    for spelling, short in _SPELLINGS.items():
        name = name.replace(spelling, short)
    if name not in _MICROMETRES or not isinstance(length, int | float) or not 0 < length < float("inf"):
        return None
    return length * _MICROMETRES[name]


def physical_sizes(lengths: dict[str, tuple[Any, Any]]) -> dict[str, float]:
    """From (length, unit) by axis, leaving out what is not a length in space."""
    return {a: size for a, pair in lengths.items() if a in "ZYX" and (size := micrometres(*pair))}
