"""The table of cells a frame at a time, with what each cell's parent and children say about it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bigcell.store.batches import kept_cells
from bigcell.tracking.frames import LONGEST_LINK

_STORED = {"id": "i8", "label": "i8", "volume": "f8", "parent": "i8", "track": "i8", "confidence": "f4", "t": "i8"}
CELL = np.dtype(
    [
        *_STORED.items(),
        ("on_border", "?"),
        ("point", "f8", 3),
        ("parent_point", "f8", 3),
        ("parent_track", "i8"),
        ("gap", "i8"),  # frames since the parent; 0 without one
        ("born", "i8"),  # the frame in which the track began
        ("lineage", "i8"),  # numbered from 0 in the order of their founders
        ("children", "i4"),
    ],
    align=True,
)
Cells = NDArray[np.void]
Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Frame:
    """Has the fields of `CELL` as columns, which are several times quicker to go through than rows."""

    t: int
    columns: Columns  # in order of id

    def __len__(self) -> int:
        return len(self["id"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def take(self, rows: NDArray[np.intp]) -> Cells:
        cells = np.empty(len(rows), CELL)
        for name, values in self.columns.items() if len(rows) else ():
            cells[name] = values[rows]
        return cells

    def where(self, chosen: NDArray[np.bool_]) -> Cells:
        return self.take(np.flatnonzero(chosen))


def linked_frames(path: Path) -> Iterator[Frame]:
    """The frames that have cells. Only those that a link can span are held at once."""
    window: deque[Frame] = deque()
    lineages = 0
    for t, pieces in groupby(_pieces(path), key=lambda piece: int(piece["t"][0])):
        while window and window[0].t < t - LONGEST_LINK:
            yield window.popleft()
        frame = _assemble(t, list(pieces))
        orphans = np.flatnonzero(frame["parent"] != -1)
        for earlier in reversed(window):
            if len(orphans):
                orphans = _link(frame, orphans, earlier)
        founders = np.flatnonzero(frame["gap"] == 0)
        frame["lineage"][founders] = lineages + np.arange(len(founders))
        lineages += len(founders)
        window.append(frame)
    yield from window


def scattered(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """A fixed value from 0 to 1 for each number, evenly spread, by which to sample tracks or lineages."""
    return numbers * 0.7548776662466927 % 1


def _pieces(path: Path) -> Iterator[Columns]:
    """Each lies within one frame."""
    names = [*_STORED, "z", "y", "x", *{"on_border"} & set(pq.read_schema(path).names)]
    for batch in kept_cells(path, names):
        columns = {name: batch[name].to_numpy() for name in names}
        starts = np.flatnonzero(np.diff(columns["t"], prepend=columns["t"][:1] - 1))
        for start, stop in pairwise([*starts, len(batch)]):
            yield {name: values[start:stop] for name, values in columns.items()}


def _assemble(t: int, pieces: list[Columns]) -> Frame:
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if (np.diff(columns["id"]) < 0).any():
        order = columns["id"].argsort()
        columns = {name: values[order] for name, values in columns.items()}
    columns["point"] = np.column_stack([columns.pop(axis) for axis in "zyx"])
    columns["born"] = columns["t"].copy()
    empty = {name: np.zeros(len(columns["id"]), CELL[name]) for name in CELL.names or () if name not in columns}
    return Frame(t, columns | empty)


def _link(frame: Frame, rows: NDArray[np.intp], earlier: Frame) -> NDArray[np.intp]:
    """Fills in the rows whose parents are in `earlier`, and returns the others."""
    wanted = frame["parent"][rows]
    places = np.minimum(np.searchsorted(earlier["id"], wanted), len(earlier) - 1)
    found = earlier["id"][places] == wanted
    children, places = rows[found], places[found]
    for name, source in (("parent_point", "point"), ("parent_track", "track"), ("lineage", "lineage")):
        frame[name][children] = earlier[source].take(places, axis=0)
    frame["gap"][children] = frame.t - earlier.t
    same = frame["track"][children] == earlier["track"][places]
    frame["born"][children[same]] = earlier["born"][places[same]]
    earlier["children"][:] += np.bincount(places, minlength=len(earlier))
    return rows[~found]
