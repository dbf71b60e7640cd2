"""Marks on one frame, as an image or as a table of points."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.interpret import interpret
from bigcell.movie.movie import Movie
from bigcell.movie.points import read_points
from bigcell.movie.sources import read_source
from bigcell.settings import Settings
from bigcell.text import TEXT_SUFFIXES, numbers, pick_columns, plain_name, read_table

_LAYOUT = "The table of marks needs the columns z, y and x in micrometres, and may have t."


def open_markers(source: Any, shape: Sequence[int]) -> Movie:
    """An image of one frame of this Z, Y, X shape."""
    name, stored = read_source(source)
    if [n for n in stored.array.shape if n > 1] != [n for n in shape if n > 1]:
        raise InputError(
            f"{name} has the shape {tuple(stored.array.shape)}. Give --marked one frame {tuple(shape)}, or a table."
        )
    axes = "ZYX" if shape[0] > 1 else "YX"
    return interpret(name, stored, Settings(axes=axes), in_memory=False, needs_z_step=False)


def read_marked_points(source: Any, flat: bool, t: int | None = None) -> NDArray[np.float64]:
    """Their z, y and x, of frame `t` if that is given and the table has frames. If `flat`, z may be absent."""
    name, table = "the table of marks", source
    if not isinstance(source, pd.DataFrame):
        name, path = str(source), Path(source).expanduser()
        text = path.name.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES)
        table = read_table(path, ("y", "x"), _LAYOUT) if text else read_points(source)
    needed, optional = ("yx", "zt") if flat else ("zyx", "t")
    table = pick_columns(name, table.rename(columns=plain_name), [*needed], [*optional], _LAYOUT)
    points = np.column_stack([numbers(name, table[axis], empty=None if axis in needed else 0) for axis in "zyx"])
    if table["t"].isna().all():
        return points
    times = numbers(name, table["t"], whole=True).to_numpy()
    return points if t is None else points[times == t]
