"""Tables of points (id, t, z, y, x), from a spreadsheet or from another program's lineage."""

from pathlib import Path

import numpy as np
import pandas as pd

from bigcell.errors import InputError
from bigcell.movie.lineages import Lineage, is_geff, is_trackmate, read_geff, read_trackmate
from bigcell.movie.locations import Location, locate
from bigcell.settings import Span
from bigcell.text import TEXT_SUFFIXES, numbers, pick_columns, plain_name, read_table

TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet")
_WHOLE, _IF_EMPTY = ("id", "t", "parent"), {"radius": np.nan, "parent": -1}
_LAYOUT = "The table needs the columns id, t, z, y and x, with positions in micrometres."


def is_table(source: object) -> bool:
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        return path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES) or is_trackmate(path) or is_geff(path)
    return isinstance(source, pd.DataFrame)


def read_points(
    source: str | Path | pd.DataFrame, with_parents: bool = False, frames: Span | None = None
) -> pd.DataFrame:
    """Columns id, t, z, y, x and radius (NaN if unknown), and parent if asked for, in order of t.

    `source` is a table, a TrackMate XML file or a GEFF graph. All of it is checked, and then only the rows within
    `frames` are kept.
    """
    name = "the table" if isinstance(source, pd.DataFrame) else str(source)
    table = source if isinstance(source, pd.DataFrame) else _read_file(locate(source), with_parents)
    needed = ["id", "t", "y", "x", *["parent"] * with_parents]
    table = pick_columns(name, table.rename(columns=plain_name), needed, ["z", "radius"], _LAYOUT)
    if table["z"].isna().all():
        table["z"] = 0.0
    columns = ["id", "t", "y", "x", "z", "radius", *["parent"] * with_parents]
    points = pd.DataFrame({c: numbers(name, table[c], c in _WHOLE, _IF_EMPTY.get(c)) for c in columns})
    _check(name, points)
    start, stop = frames or (None, None)
    points = points[(points["t"] >= (start or 0)) & (points["t"] < (stop or np.inf))]
    return points.sort_values(["t", "id"], ignore_index=True)


def _read_file(path: Location, with_parents: bool) -> pd.DataFrame:
    if not isinstance(path, Path):
        raise InputError(f"{path} is a table, which is read only from a disk. Copy it there.")
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        if path.suffix.lower() == ".xml" or is_geff(path):
            lineage = read_geff(path) if is_geff(path) else read_trackmate(path)
            return _with_parents(path, lineage) if with_parents else lineage[0]
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a table ({str(error).strip()}). {_LAYOUT}") from None
    return read_table(path, ("y", "x"), _LAYOUT)


def _with_parents(path: Path, lineage: Lineage) -> pd.DataFrame:
    """The earlier end of a link is the parent, whichever way it was drawn."""
    points, links = lineage
    ids = pd.Index(points["id"].astype(np.int64))
    if not ids.is_unique:
        raise InputError(f"Two cells in {path} have the id {ids[ids.duplicated()][0]}. Save it again.")
    rows = ids.get_indexer(links.ravel()).reshape(-1, 2)
    if (rows < 0).any():
        raise InputError(f"A link in {path} names the cell {links[rows < 0][0]}, which is not in it. Save it again.")
    times = points["t"].to_numpy()[rows]
    if (level := times[:, 0] == times[:, 1]).any():
        raise InputError(f"In {path}, the cells {links[level][0]} of one frame are linked. Remove that link.")
    mothers, daughters = np.where(times[:, :1] < times[:, 1:], rows, rows[:, ::-1]).T
    parents = np.full(len(ids), -1)
    parents[daughters] = ids[mothers]
    if (merged := daughters[parents[daughters] != ids[mothers]]).size:
        raise InputError(
            f"In {path}, two tracks merge into the cell {ids[merged[0]]} of frame {points['t'].iloc[merged[0]]:g}. "
            "A cell has one parent: remove one of those links."
        )
    return points.assign(parent=parents)


def _check(name: str, points: pd.DataFrame) -> None:
    faults = {
        "repeats an id. Give each row an id of its own": points["id"].duplicated(),
        "has the id -1, which means no parent. Use another": points["id"] == -1,
        "has a frame number outside 0 to 2147483647. Count frames from 0": ~points["t"].between(0, 2**31 - 1),
        "has a negative radius. Leave it empty if it is unknown": points["radius"] < 0,
    }
    if "parent" in points and not points["id"].duplicated().any():
        earlier = points["parent"].map(points.set_index("id")["t"]) < points["t"]
        faults["has a parent that is no id of an earlier frame. Use -1 for none"] = ~earlier & (points["parent"] != -1)
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"Line {rows.idxmax()} of {name} {fault}.")
