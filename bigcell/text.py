"""Text tables as people and spreadsheets save them."""

import csv
import gzip
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bigcell.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_MOST_TITLE_LINES = 50


def read_table(path: Path, header: Collection[str], layout: str) -> pd.DataFrame:
    """Cells as text, NaN where empty, under `plain_name`s and indexed by line number. Empty rows are left out.

    The header is the first line that has all the names in `header`. `layout` ends each message, as the remedy.
    """
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = file.read()
        found = _find_header(text, set(header))
        table = found and _parse(text, *found)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table ({str(error).strip()}). {layout}") from None
    if table is None:
        raise InputError(f"No header was found in the first {_MOST_TITLE_LINES} lines of {path}. {layout}")
    return table


def plain_name(name: object) -> str:
    """'X (µm)' is x. A name in another unit stays as it is, and so is reported missing."""
    return re.sub(r"\s*[(\[_]([uµμ]m|microns?|frames?)[)\]]?$", "", str(name).strip().lower())


def pick_columns(
    name: str, table: pd.DataFrame, needed: Collection[str], optional: Collection[str], layout: str
) -> pd.DataFrame:
    """Just these columns, and the rows that have something in them. An absent optional column is all NaN."""
    wanted = [*needed, *optional]
    for column in wanted:
        found = list(table.columns).count(column)
        if found > 1 or (not found and column in needed):
            raise InputError(f"{name} has {'several columns' if found else 'no column'} {column!r}. {layout}")
    return table[[column for column in wanted if column in table]].reindex(columns=wanted).dropna(how="all")


def numbers(name: str, cells: pd.Series, whole: bool = False, empty: float | None = None) -> pd.Series:
    """A column as int64 if `whole`, else float64. Empty cells become `empty`, or are an error if that is None."""
    text = cells
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype("string").str.strip().str.replace("\u2212", "-")
        # A comma is a decimal mark only where it cannot be one of thousands.
        commas = text[text.str.contains(",", na=False)]
        if not commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
            text = text.str.replace(r",0{1,2}$" if whole else ",", "" if whole else ".", regex=True)
    if whole and empty is not None:
        text = text.fillna(empty if text is cells else str(empty))
    values = pd.to_numeric(text, errors="coerce")
    floats = values.to_numpy(np.float64, na_value=np.nan)
    wrong = ~np.isfinite(floats) & (cells.notna() | (empty is None)).to_numpy()
    if whole:
        wrong |= (floats != np.floor(floats)) | (np.abs(floats) >= 2**63)
    if wrong.any():
        row = int(wrong.argmax())
        found = "no value" if pd.isna(cells.iloc[row]) else repr(str(cells.iloc[row]))
        kind = "a whole number" if whole else "a number, with a point as its decimal mark"
        raise InputError(f"Line {cells.index[row]} of {name} has {found} for {cells.name}. Make it {kind}.")
    return values.astype(np.int64) if whole else pd.Series(floats, cells.index).fillna(empty or 0)


def _find_header(text: str, header: set[str]) -> tuple[int, str] | None:
    """The number of lines above it, and its separator."""
    for skipped, line in enumerate(islice(io.StringIO(text), _MOST_TITLE_LINES)):
        for separator in ",;\t| ":
            names = next(csv.reader([line.strip("\n")], delimiter=separator, skipinitialspace=True), [])
            if header <= set(map(plain_name, names)):
                return skipped, separator
    return None


def _parse(text: str, skipped: int, separator: str) -> pd.DataFrame:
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
    return table.iloc[1:].set_axis(list(map(plain_name, table.iloc[0])), axis="columns").dropna(how="all")
