"""The cells of chosen frames and lineages, without those that were rejected."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from bigcell.errors import InputError
from bigcell.settings import Span
from bigcell.store.batches import kept_cells, value_range
from bigcell.store.folder import Folder
from bigcell.store.geometry import Geometry
from bigcell.store.tracks import read_tracks, rows_of

# In an exchange file, these words say that a lineage which is missing from it was deleted by whoever edited it.
ALL_LINEAGES = "bigcell exported all lineages"


class Selection:
    """`lineages` names each by any of its tracks."""

    def __init__(
        self, folder: Folder, run: dict[str, Any], frames: Span | None = None, lineages: Sequence[int] | None = None
    ) -> None:
        self.folder, self.run, self.geometry, self.lineages = folder, run, Geometry.of(run), lineages
        first, last = value_range(folder.cells_path, "t")
        self.all_frames = known = range(*run["frames"] or (first, last + 1))
        start, stop = frames or (None, None)
        self.frames = range(max(start or 0, known.start), min(stop or known.stop, known.stop))
        if not self.frames:
            raise InputError(f"{folder.path} has the frames {known.start}:{known.stop}. Give --frames among those.")

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """The chosen tracks, as the whole movie shows them."""
        tracks = read_tracks(self.folder.cells_path, self.geometry.time_step)
        kept = (tracks["start"] < self.frames.stop) & (tracks["end"] >= self.frames.start)
        if self.lineages:
            named = tracks[tracks["track"].isin(self.lineages)]
            if missing := sorted(set(self.lineages) - set(named["track"])):
                raise InputError(
                    f"{self.folder.path} has no track {missing[0]}. Give --lineages numbers from the column `track`."
                )
            kept &= tracks["lineage"].isin(named["lineage"])
        return _rows(tracks, kept)

    @cached_property
    def pieces(self) -> pd.DataFrame:
        """The chosen tracks as the chosen frames alone show them, in which a lineage may have come apart."""
        if self.frames == self.all_frames:
            return self.tracks
        pieces = read_tracks(self.folder.cells_path, self.geometry.time_step, self.frames)
        return _rows(pieces, self._is_chosen(pieces["track"])) if self.lineages else pieces

    def _is_chosen(self, numbers: pd.Series) -> pd.Series:
        """`isin` would hash all chosen tracks anew for each batch."""
        chosen = self.tracks["track"].to_numpy()
        return numbers == (chosen[rows_of(self.tracks, numbers)] if len(chosen) else 0)

    @property
    def cell_count(self) -> int:
        return int(self.pieces["cells"].sum())

    def batches(self, columns: Sequence[str] | None = None, of_track: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """As `kept_cells`, with columns `of_track` added. `columns` must hold t and track. Parents are all chosen."""
        for cells in kept_cells(self.folder.cells_path, columns, self.frames):
            if self.lineages:
                cells = _rows(cells, self._is_chosen(cells["track"]))
            if "parent" in cells and self.frames.start > self.all_frames.start:
                piece = self.pieces[["start", "parent"]].take(rows_of(self.pieces, cells["track"]))
                cells.loc[(piece["parent"].to_numpy() == -1) & (piece["start"].to_numpy() == cells["t"]), "parent"] = -1
            if of_track:
                rows = rows_of(self.tracks, cells["track"])
                cells = cells.assign(**{name: self.tracks[name].to_numpy()[rows] for name in of_track})
            yield cells

    def labelled_frames(self) -> Iterator[tuple[int, pd.DataFrame]]:
        """Every chosen frame, with the label, track and position of each cell that has a mask."""
        batches = self.batches(["t", "track", "label", "z", "y", "x"])
        none = next(batches)
        filled = _by_frame(cells[cells["label"] > 0] for cells in batches)
        time, cells = next(filled, (None, none))
        for t in self.frames:
            yield t, cells if t == time else none
            if t == time:
                time, cells = next(filled, (None, none))


def _rows(table: pd.DataFrame, kept: pd.Series) -> pd.DataFrame:
    """Takes the table apart as it goes, so that a large one is never held twice."""
    mask = kept.to_numpy()
    return pd.DataFrame({name: table.pop(name).to_numpy()[mask] for name in list(table)}, copy=False)


def _by_frame(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, pd.DataFrame]]:
    parts = (part for cells in batches for part in cells.groupby("t"))
    for t, group in groupby(parts, itemgetter(0)):
        yield t, pd.concat([cells for _, cells in group])


def label_lookup(labels: pd.Series, values: Any, dtype: DTypeLike) -> NDArray[Any]:
    """For `renumber`."""
    lookup = np.zeros(labels.to_numpy().max(initial=0) + 2, dtype)
    lookup[labels.to_numpy()] = values
    return lookup


def renumber(labels: NDArray[Any], lookup: NDArray[Any]) -> NDArray[Any]:
    """Labels that the lookup lacks become 0."""
    renumbered = np.empty(labels.shape, lookup.dtype)
    for plane, out in zip(labels, renumbered, strict=True):  # `take` copies its indices as 64 bits
        lookup.take(plane, mode="clip", out=out)
    return renumbered
