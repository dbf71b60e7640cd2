"""The options of `preview`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigcell.settings import Settings, option, path


def _place(value: Any) -> tuple[int, ...]:
    parts = value if isinstance(value, tuple | list) else str(value).split(",")
    numbers = tuple(map(int, parts))
    if not 1 <= len(numbers) <= 4 or min(numbers) < 0:
        raise ValueError
    return numbers


def _png(value: Any) -> Path:
    if path(value).suffix.lower() != ".png":
        raise ValueError
    return path(value)


@dataclass(frozen=True)
class PreviewSettings(Settings):
    at: tuple[int, ...] | None = option(
        _place, "T,Z,Y,X", "a frame and a voxel, counted from 0, or either alone; no Z in 2D; busy places if absent"
    )
    sweep: bool = option(bool, "", "show a grid over diameter and seed threshold", False)
    output: Path | None = option(_png, "FILE", "the picture to write, ending in .png; NAME-preview.png if absent")
