"""Cells and tracks as text tables. They hold only numbers, so a spreadsheet finds no formula in them."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.csv import CSVWriter

from bigcell.exports.counting import counted
from bigcell.store.selection import Selection

_ROWS = 100_000


def write(path: Path, selection: Selection, progress: bool) -> None:
    """A file takes the cells, and a folder both tables."""
    batches = selection.batches(of_track=["lineage", "generation", "cycle_frames", "cycle_seconds"])
    if step := selection.geometry.time_step:
        batches = (cells.assign(seconds=cells["t"] * step) for cells in batches)
    _write_table(path / "cells.csv" if path.is_dir() else path, counted(batches, selection, progress))
    if path.is_dir():
        tracks = selection.tracks
        _write_table(path / "tracks.csv", (tracks[i : i + _ROWS] for i in range(0, len(tracks) + 1, _ROWS)))


def _write_table(path: Path, batches: Iterator[pd.DataFrame]) -> None:
    tables = (pa.Table.from_pandas(batch, preserve_index=False, nthreads=1) for batch in batches)
    first = next(tables)
    with path.open("wb") as file, CSVWriter(file, first.schema) as writer:
        writer.write(first)
        for table in tables:
            writer.write(table)
