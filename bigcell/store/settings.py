"""The options that choose a part of a result."""

from dataclasses import dataclass
from typing import Any

from bigcell.settings import Options, Settings, Span, option


def _numbers(value: Any) -> tuple[int, ...]:
    parts = value.replace(",", " ").split() if isinstance(value, str) else value
    numbers = tuple(int(str(part)) for part in (parts if hasattr(parts, "__iter__") else [parts]))
    if not numbers:
        raise ValueError
    return numbers


@dataclass(frozen=True)
class SelectionSettings(Options):
    frames: Span | None = option(
        lambda value: Settings(frames=value).frames,
        "A:B",
        "only the frames from A up to but not including B, counted from 0",
    )
    lineages: tuple[int, ...] | None = option(
        _numbers, "N,N", "only the lineages that these tracks belong to, such as 3,17"
    )
