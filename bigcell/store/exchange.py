"""Between a result's positions and those in TrackMate, which knows no origin and counts from the first voxel."""

from pathlib import Path
from typing import Any

import pandas as pd

from bigcell.store.geometry import Geometry

# TrackMate cannot open these. Mastodon reads them through BigDataViewer, which applies their origin.
_PLACED = (".xml", ".h5", ".zarr", ".n5")


def to_trackmate(cells: pd.DataFrame, run: dict[str, Any]) -> pd.DataFrame:
    return _moved(cells, run, -1)


def from_trackmate(spots: pd.DataFrame, run: dict[str, Any]) -> pd.DataFrame:
    return _moved(spots, run, 1)


def _moved(cells: pd.DataFrame, run: dict[str, Any], sign: int) -> pd.DataFrame:
    if any(part.lower().endswith(_PLACED) for part in Path(run["input"]["name"]).parts):
        return cells
    shifts = dict(zip("zyx", sign * Geometry.of(run).origin(cells["t"].to_numpy()).T, strict=True))
    columns = (name for axis in "zyx" for name in (axis, f"{axis}_min", f"{axis}_max") if name in cells)
    return cells.assign(**{name: cells[name] + shifts[name[0]] for name in columns})
