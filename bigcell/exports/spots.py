"""Cells as TrackMate's spots: their features and their IDs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.store.batches import value_range
from bigcell.store.selection import Selection

_LIGHT = {"mean": "MEAN", "max": "MAX", "sum": "TOTAL"}


@dataclass(frozen=True)
class Feature:
    key: str
    name: str
    dimension: str
    values: Callable[[pd.DataFrame], Any]
    whole: bool = False


def spot_features(columns: list[str], selection: Selection) -> list[Feature]:
    """Measurements take TrackMate's own names where it has them. It counts channels from 1."""
    step, source = selection.geometry.time_step or 1.0, selection.run["input"]
    lowest, highest = value_range(selection.folder.cells_path, "z")
    flat = source["shape"][1] == 1 if "shape" in source else lowest == highest

    def radius(cells: pd.DataFrame) -> pd.Series:
        size = cells["volume"] / np.pi
        return ((size / selection.geometry.voxel_size[0]) ** 0.5 if flat else np.cbrt(size * 3 / 4)).fillna(1.0)

    def ones(cells: pd.DataFrame) -> NDArray[np.int8]:
        return np.ones(len(cells), np.int8)

    features = [
        Feature("FRAME", "Frame", "NONE", itemgetter("t"), True),
        Feature("POSITION_T", "T", "TIME", lambda cells: cells["t"] * step),
        *(Feature(f"POSITION_{axis.upper()}", axis.upper(), "POSITION", itemgetter(axis)) for axis in "xyz"),
        Feature("RADIUS", "Radius", "LENGTH", radius),
        Feature("QUALITY", "Quality", "QUALITY", ones),
        Feature("VISIBILITY", "Visibility", "NONE", ones, True),
        Feature("VOLUME", "Volume", "NONE", itemgetter("volume")),
        Feature("TRACKLET", "Track in bigcell", "NONE", itemgetter("track"), True),
        Feature("GENERATION", "Generation", "NONE", itemgetter("generation"), True),
    ]
    for column in columns:
        if light := re.fullmatch(r"(mean|max|sum)_c(\d+)", column):
            channel = int(light[2])
            name = f"{light[1].title()} intensity ch{channel + 1} {source['channels'][channel]}".strip()
            key = f"{_LIGHT[light[1]]}_INTENSITY_CH{channel + 1}"
            features.append(Feature(key, name, "INTENSITY", itemgetter(column)))
        elif column.endswith(("_min", "_max")):
            features.append(Feature(column.upper(), column.replace("_", " ").title(), "POSITION", itemgetter(column)))
        elif column == "on_border":
            features.append(Feature("ON_BORDER", "On border", "NONE", lambda cells: cells["on_border"] * 1, True))
    return features


class SpotIds:
    """A cell's own id if TrackMate can hold it. The others are numbered on from the highest that it can."""

    def __init__(self, selection: Selection) -> None:
        self._limit, self._first, others = 2**31 - 1 - selection.cell_count, 0, []
        for cells in selection.batches(["id", "t", "track"]):
            ids = cells["id"].to_numpy()
            self._first = max(self._first, ids[self._fit(ids)].max(initial=-1) + 1)
            others.append(ids[~self._fit(ids)])
        self._others = np.sort(np.concatenate(others))

    def _fit(self, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (ids >= -1) & (ids < self._limit)

    def of(self, column: pd.Series) -> NDArray[np.int64]:
        """-1 stays."""
        ids = column.to_numpy()
        return np.where(self._fit(ids), ids, self._first + np.searchsorted(self._others, ids))
