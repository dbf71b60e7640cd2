"""Lengths in micrometres and times in seconds, however their units are spelled."""

import math
from numbers import Real
from typing import Any

_MICROMETRES = {"pm": 1e-6, "angstrom": 1e-4, "å": 1e-4, "nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "hr": 3600.0, "d": 86400.0}
_SPELLINGS = {"\\u00b5": "u", "\u00b5": "u", "\u03bc": "u", "meter": "m", "metre": "m", "micron": "um"}
_SPELLINGS |= {"micro": "u", "nano": "n", "milli": "m", "centi": "c", "pico": "p"}
_SPELLINGS |= {"second": "s", "sec": "s", "minute": "min", "hour": "h", "day": "d"}


def micrometres(length: Any, unit: Any) -> float | None:
    """None unless this is a positive length in a physical unit."""
    return _convert(length, unit, _MICROMETRES)


def seconds(duration: Any, unit: Any) -> float | None:
    """None unless this is a positive duration in a physical unit."""
    return _convert(duration, unit, _SECONDS)


def physical_sizes(lengths: dict[str, tuple[Any, Any]]) -> dict[str, float]:
    """From (length, unit) by axis, leaving out what is not a length in space."""
    return {a: size for a, pair in lengths.items() if a in "ZYX" and (size := micrometres(*pair))}


def _convert(value: Any, unit: Any, factors: dict[str, float]) -> float | None:
    name = str(unit).strip().lower()
    for spelling, short in _SPELLINGS.items():
        name = name.replace(spelling, short)
    factor = factors.get(name) or factors.get(name.removesuffix("s"))
    return float(value) * factor if factor and isinstance(value, Real) and 0 < float(value) < math.inf else None
