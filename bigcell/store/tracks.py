"""The table of tracks, summed up from cells.parquet in memory that grows with the tracks, not the cells."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.store.batches import kept_cells

Integers = NDArray[np.int64]


def read_tracks(path: Path, time_step: float | None, frames: range | None = None) -> pd.DataFrame:
    """A row per track, in order of its number. With `frames`, as if no other frame had been seen."""
    numbers = _track_numbers(path, frames)
    start, end, cells, mother, last = (np.zeros(len(numbers), np.int64) for _ in range(5))
    for batch in kept_cells(path, ["id", "t", "parent", "track"], frames):
        ids, t, parents, tracks = (batch[name].to_numpy() for name in batch)
        rows = np.searchsorted(numbers, tracks)
        first, final = (~batch["track"].duplicated(keep).to_numpy() for keep in ("first", "last"))
        first &= cells[rows] == 0
        start[rows[first]], mother[rows[first]] = t[first], parents[first]
        end[rows[final]], last[rows[final]] = t[final], ids[final]
        np.add.at(cells, rows, 1)
    above = _rows_in(last, mother)
    del mother, last
    daughters, cycle = _divisions(above, start)
    roots, generation = _roots(above)
    columns = {
        "track": numbers,
        "start": start,
        "end": end,
        "cells": cells,
        "parent": np.where(above < 0, -1, numbers[above]),
        "daughters": daughters,
        "lineage": numbers[roots],
        "generation": generation,
        "cycle_frames": cycle,
        "cycle_seconds": cycle * (time_step or np.nan),
    }
    return pd.DataFrame(columns, copy=False)


def rows_of(tracks: pd.DataFrame, numbers: pd.Series) -> NDArray[np.intp]:
    """Where these tracks are in the table. Numbers that it lacks give rows that mean nothing."""
    return np.searchsorted(tracks["track"].to_numpy(), numbers.to_numpy()).clip(max=len(tracks) - 1)


def _track_numbers(path: Path, frames: range | None) -> Integers:
    found: list[Integers] = []
    for batch in kept_cells(path, ["track"], frames):
        found.append(batch["track"].unique())
        # Merging only once the list has doubled keeps the time linear.
        if sum(map(len, found)) > 2 * len(found[0]):
            found = [_merged(found)]
    return _merged(found)


def _merged(parts: list[Integers]) -> Integers:
    """np.unique builds a hash table, which takes several times the memory."""
    values = np.sort(np.concatenate(parts))
    return values[np.diff(values, prepend=values[:1] - 1) != 0]


def _rows_in(ids: Integers, wanted: Integers) -> Integers:
    """-1 for those that are missing."""
    order = np.argsort(ids)
    rows = order[np.searchsorted(ids, wanted, sorter=order).clip(max=len(ids) - 1)]
    return np.where(ids[rows] == wanted, rows, -1)


def _divisions(above: Integers, start: Integers) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Each track's daughters, and its frames from birth to division. A cell divides when a daughter first shows."""
    born = np.flatnonzero(above >= 0)
    daughters = np.bincount(above[born], minlength=len(above)).astype(np.int32)
    divided, cycle = np.full(len(above), np.nan), np.full(len(above), np.nan)
    np.fmin.at(divided, above[born], start[born])
    cycle[born] = divided[born] - divided[above[born]]
    return daughters, cycle


def _roots(above: Integers) -> tuple[Integers, NDArray[np.int32]]:
    """Each row's first ancestor and the steps to it, by doubling."""
    roots, steps = np.where(above < 0, np.arange(len(above)), above), (above >= 0).astype(np.int32)
    while (further := steps[roots]).any():
        steps += further
        roots = roots[roots]
    return roots, steps
