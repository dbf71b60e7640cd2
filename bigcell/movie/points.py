"""Tables of points (id, t, z, y, x), as people and spreadsheets save them."""

import csv
import gzip
import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bigcell.errors import InputError
from bigcell.settings import Span

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_NEEDED, _WHOLE = ("id", "t", "y", "x"), ("id", "t", "parent")
_LAYOUT = "The table needs the columns id, t, z, y and x, with positions in micrometres."


def is_table(source: object) -> bool:
    if isinstance(source, str | Path):
        return str(source).lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)
    return isinstance(source, pd.DataFrame)


def read_points(
    source: str | Path | pd.DataFrame, with_parents: bool = False, frames: Span | None = None
) -> pd.DataFrame:
    """Columns id, t, z, y, x and radius (NaN if unknown), and parent if asked for, in order of t.

    The whole table is checked, and then only the rows within `frames` are kept.
    """
    name = "the table" if isinstance(source, pd.DataFrame) else str(source)
    try:
        table = source if isinstance(source, pd.DataFrame) else _read_file(Path(source).expanduser())
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{name} cannot be read as a table ({str(error).strip()}). {_LAYOUT}") from None
    table = table.rename(columns=_plain_name)
    wanted = [*_NEEDED, "z", "radius", *["parent"] * with_parents]
    for column in wanted:
        found = list(table.columns).count(column)
        if found > 1 or (not found and column not in ("z", "radius")):
            raise InputError(f"{name} has {'several columns' if found else 'no column'} {column!r}. {_LAYOUT}")
    table = table[[column for column in wanted if column in table]].reindex(columns=wanted).dropna(how="all")
    if table["z"].isna().all():
        table["z"] = 0.0
    points = pd.DataFrame({column: _numbers(name, column, table[column]) for column in wanted})
    _check(name, points)
    start, stop = frames or (None, None)
    points = points[(points["t"] >= (start or 0)) & (points["t"] < (stop or np.inf))]
    return points.sort_values(["t", "id"], ignore_index=True)


def _plain_name(name: object) -> str:
    """'X (µm)' is x. A name in another unit stays as it is, and so is reported missing."""
    return re.sub(r"\s*[(\[_]([uµμ]m|microns?|frames?)[)\]]?$", "", str(name).strip().lower())


def _read_file(path: Path) -> pd.DataFrame:
    if path.suffix.lower() == ".parquet":
        return pd.read_parquet(path)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        text = file.read()
    for skipped, line in enumerate(islice(io.StringIO(text), 50)):
        for separator in ",;\t| ":
            names = next(csv.reader([line.strip("\n")], delimiter=separator, skipinitialspace=True), [])
            if {"y", "x"} <= set(map(_plain_name, names)):
                table = pd.read_csv(
                    io.StringIO(text.split("\n", skipped)[-1]),
                    sep=separator,
                    header=None,
                    dtype=str,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values=["", "NA", "NaN", "nan"],
                )
                table.index += skipped + 1
                return table.iloc[1:].set_axis(table.iloc[0].tolist(), axis="columns")
    raise InputError(f"No header was found in the first 50 lines of {path}. {_LAYOUT}")


def _numbers(name: str, column: str, cells: pd.Series) -> pd.Series:
    text = cells
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype("string").str.strip().str.replace("\u2212", "-")
        # A comma is a decimal mark only where it cannot be one of thousands.
        commas = text[text.str.contains(",", na=False)]
        if column not in _WHOLE and not commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
            text = text.str.replace(",", ".")
    if column == "parent":
        text = text.fillna(-1 if text is cells else "-1")
    values = pd.to_numeric(text, errors="coerce")
    floats = values.to_numpy(np.float64, na_value=np.nan)
    wrong = ~np.isfinite(floats) & (cells.notna() | (column != "radius")).to_numpy()
    if column in _WHOLE:
        wrong |= (floats != np.floor(floats)) | (np.abs(floats) >= 2**63)
    if wrong.any():
        row = int(wrong.argmax())
        found = "no value" if pd.isna(cells.iloc[row]) else repr(str(cells.iloc[row]))
        kind = "a whole number" if column in _WHOLE else "a number, with a point as its decimal mark"
        raise InputError(f"Line {cells.index[row]} of {name} has {found} for {column}. Make it {kind}.")
    return values.astype(np.int64) if column in _WHOLE else pd.Series(floats, cells.index)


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
