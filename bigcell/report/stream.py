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


@dataclass(frozen=True)
class Frame:
    t: int
    cells: Cells  # in order of id


def linked_frames(path: Path) -> Iterator[Frame]:
    """The frames that have cells. Only those that a link can span are held at once."""
    window: deque[Frame] = deque()
    lineages = 0
    for t, pieces in groupby(_pieces(path), key=lambda piece: int(piece["t"][0])):
        while window and window[0].t < t - LONGEST_LINK:
            yield window.popleft()
        cells = np.concatenate(list(pieces))
        if (np.diff(cells["id"]) < 0).any():
            cells = cells[cells["id"].argsort()]
        cells["born"] = t
        orphans = np.flatnonzero(cells["parent"] != -1)
        for earlier in reversed(window):
            if len(orphans):
                orphans = _link(cells, orphans, earlier.cells, t - earlier.t)
        founders = np.flatnonzero(cells["gap"] == 0)
        cells["lineage"][founders] = lineages + np.arange(len(founders))
        lineages += len(founders)
        window.append(Frame(t, cells))
    yield from window


def scattered(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """A fixed value from 0 to 1 for each number, evenly spread, by which to sample tracks or lineages."""
    return numbers * 0.7548776662466927 % 1


def _pieces(path: Path) -> Iterator[Cells]:
    names = [*_STORED, *{"on_border"} & set(pq.read_schema(path).names)]
    for batch in kept_cells(path, [*names, "z", "y", "x"]):
        cells = np.zeros(len(batch), CELL)
        for name in names:
            cells[name] = batch[name]
        cells["point"] = batch[["z", "y", "x"]]
        starts = np.flatnonzero(np.diff(cells["t"], prepend=cells["t"][:1] - 1))
        yield from (cells[start:stop] for start, stop in pairwise([*starts, len(cells)]))


def _link(cells: Cells, rows: NDArray[np.intp], earlier: Cells, gap: int) -> NDArray[np.intp]:
    """Fills in the rows whose parents are among `earlier`, and returns the others."""
    wanted = cells["parent"][rows]
    places = np.minimum(np.searchsorted(earlier["id"], wanted), len(earlier) - 1)
    found = earlier["id"][places] == wanted
    children, places = rows[found], places[found]
    for name, source in (("parent_point", "point"), ("parent_track", "track"), ("lineage", "lineage")):
        cells[name][children] = earlier[source][places]
    cells["gap"][children] = gap
    same = cells["track"][children] == earlier["track"][places]
    cells["born"][children[same]] = earlier["born"][places[same]]
    earlier["children"] += np.bincount(places, minlength=len(earlier))
    return rows[~found]
