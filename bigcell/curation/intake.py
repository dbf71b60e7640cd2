"""Gathers the corrections that a result keeps and those that are new, and checks them. Writes nothing."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.curation.conflicts import conflicts
from bigcell.curation.corrections import LINK, MISSED, NEVER_LINK, NOT_A_CELL, Corrections, listed
from bigcell.curation.edited import differences
from bigcell.curation.matching import locate, thickness_of
from bigcell.curation.typed import LAYOUT, read_typed
from bigcell.errors import InputError
from bigcell.movie.points import read_points
from bigcell.progress import say
from bigcell.store.cells import FIRST_MENDED_ID, PLACE, places
from bigcell.store.exchange import from_trackmate
from bigcell.store.folder import Folder
from bigcell.store.selection import ALL_LINEAGES
from bigcell.text import read_table
from bigcell.tracking.frames import LONGEST_LINK

_COLUMNS = ["id", "t", *PLACE, "volume", "parent", "rejected"]
_LOG_BYTES = 2**20  # TrackMate's log comes first in its file


@dataclass(frozen=True)
class _Reference:
    """The cells that the user saw: the result's, or else the points that are about to be tracked."""

    folder: Folder
    points: pd.DataFrame | None

    @cached_property
    def source(self) -> dict[str, Any]:
        return dict((self.folder.read_run() or {}).get("input", {}))

    def thickness(self, cells: pd.DataFrame) -> float | None:
        return thickness_of(self.source, (cells if self.points is None else self.points)["z"].to_numpy())

    def cells(self, column: str, values: Any) -> pd.DataFrame:
        """The rows that have one of these values."""
        values = np.unique(values).astype(np.int64)
        if len(values) and self.folder.cells_path.exists():
            return pd.read_parquet(self.folder.cells_path, columns=_COLUMNS, filters=[(column, "in", values)])
        points = pd.DataFrame(columns=["id", "t", *PLACE], dtype=np.int64) if self.points is None else self.points
        return points[points[column].isin(values)].assign(volume=np.nan, parent=-1, rejected=False)[_COLUMNS]

    def cells_with(self, ids: NDArray[np.int64]) -> pd.DataFrame:
        """A table's own ids mean what the table says now."""
        own = [] if self.points is None else [self.points[self.points["id"].isin(ids)]]
        return pd.concat([*own, self.cells("id", ids)]).drop_duplicates("id")


def gather(
    given: Path | None,
    folder: Folder,
    *,
    source: Folder | None = None,
    points: pd.DataFrame | None = None,
    progress: bool = False,
) -> Corrections:
    """All that `folder` is to be tracked with. Call it before the folder changes, since ids refer to its table.

    `source` is the result that is being tracked into `folder`, and `points` the table that is.
    """
    reference = _Reference(source or folder, points)
    corrections, ids = Corrections.none(), np.zeros((0, 2), np.int64)
    kept = [path for path in (folder.corrections_path, reference.folder.corrections_path) if path.exists()]
    for path in [*kept[:1], *filter(None, [given])]:
        new, stated = _read(path, set(corrections.source), reference, progress)
        corrections, ids = corrections + new, np.concatenate([ids, stated])
    if not len(corrections):
        return corrections
    _check_spans(corrections)
    settled = ~np.isnan(corrections.within[:, 0])
    corrections, cells = _anchor(corrections, ids, reference)
    settled = np.pad(settled, (0, len(corrections) - len(settled)))
    clashes = [
        f"{' and '.join(map(corrections.describe, [*others, row]))}: {why}"
        for row, others, why in conflicts(corrections, cells, range(len(corrections)))
        # Those that only a new segmentation has set against each other must not stop it. Tracking names them.
        if not settled[[*others, row]].all()
    ]
    if clashes:
        raise InputError(
            f"Some corrections contradict each other. Delete one of each of these from its file:{listed(clashes)}"
        )
    corrections = corrections.rounded()
    corrections = corrections[~corrections.table().duplicated().to_numpy()]
    lines = [f"line {row + 2} of {folder.corrections_path.name}" for row in range(len(corrections))]
    return replace(corrections, line=np.array(lines, object))


def _read(path: Path, taken: set[str], reference: _Reference, progress: bool) -> tuple[Corrections, NDArray[np.int64]]:
    if not path.exists():
        raise InputError(f"The corrections {path} do not exist. Check the path.")
    if path.is_file() and path.suffix.lower() not in (".xml", ".parquet"):
        try:
            table = read_table(path, ["action"], LAYOUT)
        except InputError:
            read_table(path, ["id", "t", "y", "x", "parent"], LAYOUT)
        else:
            return read_typed(path, table, taken, reference.cells_with)
    spots = read_points(path, with_parents=True)
    source = f"from {path.name}: {hashlib.sha256(pd.util.hash_pandas_object(spots).to_numpy()).hexdigest()[:12]}"
    if path.suffix.lower() == ".xml" and reference.source:
        spots = from_trackmate(spots, {"input": reference.source})
    corrections = Corrections.none()
    if len(spots) and source not in taken:
        cells = reference.cells("t", np.arange(spots["t"].min(), spots["t"].max() + 1))
        thickness = reference.thickness(cells)
        corrections, absent = differences(str(path), source, spots, cells, thickness, _holds_all_lineages(path))
        counts = ", ".join(f"{n} {action}" for action, n in pd.Series(corrections.action).value_counts().items())
        say(f"edits       {counts or 'none'}, from {path}", progress)
        if absent:
            say(f"note        {absent} lineages are not in it at all, and are taken as not exported", progress)
    return corrections, np.full((len(corrections), 2), -1)


def _holds_all_lineages(path: Path) -> bool:
    if path.suffix.lower() != ".xml":
        return False
    with path.open("rb") as file:
        return ALL_LINEAGES.encode() in file.read(_LOG_BYTES)


def _check_spans(corrections: Corrections) -> None:
    span = np.where(corrections.t[:, 1] >= 0, corrections.t[:, 0] - corrections.t[:, 1], 1)
    wrong = np.flatnonzero((span == 0) | ((span > LONGEST_LINK) & (corrections.action == LINK))).tolist()
    if wrong:
        raise InputError(
            f"A link joins cells that are 1 to {LONGEST_LINK} frames apart; across a longer gap, add missed cells. "
            f"Mend these:{listed([*map(corrections.describe, wrong)])}"
        )


def _anchor(
    corrections: Corrections, stated: NDArray[np.int64], reference: _Reference
) -> tuple[Corrections, NDArray[np.int64]]:
    """Moves new corrections onto the cells that they mean. Also gives a number for each such cell, (n, 2)."""
    t, place, within = corrections.t, corrections.place, corrections.within
    cells = reference.cells("t", t[t >= 0])
    thickness, frames = reference.thickness(cells), cells.groupby("t").indices
    if (level := (t >= 0) & np.isnan(place[..., 0])).any():
        if len(cells) and thickness is None:
            raise InputError(f"These cells are in 3D. Give a z in {corrections.line[level.any(axis=1)][0]}.")
        place[level, 0] = cells["z"].iloc[0] if len(cells) else 0

    new = np.isnan(within)
    ids, spare_ids = np.full(t.shape, -1), np.iinfo(np.int64).min + np.arange(t.size).reshape(t.shape)
    snapped, reach = place.copy(), within.copy()
    for frame in np.unique(t[t >= 0]).tolist():
        rows = {name: cells[name].to_numpy()[frames.get(frame, [])] for name in ("id", "t", *PLACE, "volume")}
        located = locate(corrections, frame, rows, thickness, spare_ids[:, 0])
        ids[located.ends], reach[located.ends] = located.rows["id"][located.found], located.reach
        snapped[located.ends] = places(located.rows)[located.found]
    if (elsewhere := (stated != -1) & (ids != stated)).any():
        line = corrections.line[elsewhere.any(axis=1)][0]
        raise InputError(f"The id and the position in {line} mean different cells. Give only one of them.")
    # A cell is not lost to a correction that was meant for a fragment beside it.
    reach[corrections.action == NOT_A_CELL] /= 2
    moved = new & (corrections.action != MISSED)[:, None]
    place[moved], within[new] = snapped[moved], reach[new]

    lost = (ids == -1) & (t >= 0)
    alike = np.unique(np.column_stack([t[lost], place[lost]]), axis=0, return_index=True, return_inverse=True)
    ids[lost] = spare_ids[lost][alike[1][alike[2]]]

    # The tracker never sees a cell that mending made, unless it is added as a missed one.
    linking = np.isin(corrections.action, (LINK, NEVER_LINK))[:, None]
    mended = np.nonzero(new & linking & (ids >= FIRST_MENDED_ID) & ("shape" in reference.source))
    mended = tuple(index[np.unique(ids[mended], return_index=True)[1]] for index in mended)
    none = np.full(len(mended[0]), -1)
    places_of = np.stack([place[mended], np.full((len(none), 3), np.nan)], axis=1)
    texts = corrections.source[mended[0]], corrections.line[mended[0]]
    missed = Corrections.of(MISSED, np.column_stack([t[mended], none]), places_of, *texts)
    missed.within[:, 0] = within[mended]
    return corrections + missed, np.concatenate([ids, np.column_stack([ids[mended], none])])
