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
from bigcell.store.tracks import rows_of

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
    """The cells' own ids if TrackMate can hold them all, and else their serial numbers. Takes batches in order."""

    def __init__(self, selection: Selection) -> None:
        lowest, highest = value_range(selection.folder.cells_path, "id")
        self._fitting, self._tracks, self._count = lowest >= 0 and highest < 2**31 - 1, selection.pieces, 0
        self._latest = np.full(len(self._tracks), -1, np.int32)

    def of(self, cells: pd.DataFrame) -> tuple[NDArray[Any], NDArray[Any]]:
        """The IDs of these cells and of their parents, which are -1 if there is none."""
        if self._fitting:
            return cells["id"].to_numpy(), cells["parent"].to_numpy()
        rows, own = rows_of(self._tracks, cells["track"]), self._count + np.arange(len(cells))
        self._count += len(cells)
        parents = pd.Series(own).groupby(rows).shift(fill_value=-1).to_numpy()
        parents = np.where(parents < 0, self._latest[rows], parents)
        np.maximum.at(self._latest, rows, own.astype(np.int32))
        # A track's first cell comes from the last of its mother's.
        born = (parents < 0) & (cells["parent"] != -1).to_numpy()
        parents[born] = self._latest[rows_of(self._tracks, self._tracks["parent"].take(rows[born]))]
        return own, parents
