"""The Cell Tracking Challenge's format: 16-bit masks from frame 0, in which no label skips a frame."""

import shutil
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, shift
from bigcell.errors import BigcellWarning, InputError
from bigcell.exports.by_track import read_by_track
from bigcell.exports.counting import counted_frames
from bigcell.exports.gaps import Piece, cut_pieces, find_gaps, place_pieces
from bigcell.exports.stacks import frame_name, strips, write_stack
from bigcell.progress import say
from bigcell.store.labels import LabelStore
from bigcell.store.lazy import open_labels
from bigcell.store.selection import Selection, label_lookup
from bigcell.store.tracks import rows_of

_MOST = 2**16 - 1


def write(path: Path, selection: Selection, progress: bool) -> None:
    store, frames = open_labels(selection.folder), selection.frames
    labels, gaps = _Labels(selection.pieces), find_gaps(selection)
    if frames.start:
        say(f"This format counts from 0, so its frame 0 is frame {frames.start} of the movie.", progress)
    waiting: dict[int, list[Piece]] = defaultdict(list)  # by the frame that they fill
    for t, cells in counted_frames(selection, progress):
        number, opening = t - frames.start, gaps.pop(t, {})
        values = labels.enter(number, cells["track"])
        leaving = cells["track"].isin(opening).to_numpy()
        shifts = {value: opening[track] for value, track in zip(values[leaving], cells["track"][leaving], strict=True)}
        # A mask that found no room in one frame has lost its label for the rest of its gap.
        fillers = [piece for piece in waiting.pop(t, []) if labels.end[piece.value] == number - 1]
        file = path / frame_name("mask", number, len(frames))
        lookup = label_lookup(cells["label"], values, np.uint16)
        pieces, shown = _write_mask(file, store, t, lookup, values[leaving], fillers)
        labels.end[shown] = number
        for piece in pieces:
            for later, offset in enumerate(shifts[piece.value].tolist(), t + 1):
                waiting[later].append(replace(piece, box=shift(piece.box, offset)))
    if selection.run["stages"]["track"].get("depends_on", {}).get("preset"):
        for empty, closest in labels.fill_empty(len(frames)):
            shutil.copyfile(*(path / frame_name("mask", number, len(frames)) for number in (closest, empty)))
    labels.write(path)


def _write_mask(
    path: Path, store: LabelStore, t: int, lookup: NDArray[Any], leaving: NDArray[Any], fillers: list[Piece]
) -> tuple[list[Piece], list[int]]:
    """Returns the masks of the labels `leaving`, and the labels of those `fillers` that found room."""
    shape = store.levels[0].shape[1:]
    pieces: list[Piece] = []
    shown: list[int] = []
    fillers = sorted(fillers, key=lambda piece: piece.value)
    ends = np.array([[(part.start, part.stop) for part in piece.box[:2]] for piece in fillers]).reshape(-1, 2, 2)

    def paint(box: Box) -> NDArray[Any]:
        band = read_by_track(store, t, lookup, box)
        pieces.extend(cut_pieces(band, box, leaving))
        near = (ends[..., 0] < [part.stop for part in box[:2]]) & (ends[..., 1] > [part.start for part in box[:2]])
        shown.extend(place_pieces(band, box, [fillers[index] for index in np.flatnonzero(near.all(axis=1))]))
        return band

    axes = "YX" if shape[0] == 1 else "ZYX"
    write_stack(path, store, strips(store, paint), shape[-len(axes) :], np.uint16, metadata={"axes": axes})
    return pieces, shown


class _Labels:
    """A label is its track's number if all numbers fit. A track that is absent for a while goes on under a new one."""

    def __init__(self, tracks: pd.DataFrame) -> None:
        _check_room(len(tracks))
        self._tracks, numbers = tracks, tracks["track"].to_numpy()
        self._first = numbers if numbers.max(initial=0) <= _MOST else np.arange(1, len(tracks) + 1)
        self._spare = np.setdiff1d(np.arange(1, _MOST + 1), self._first)
        self._mothers = np.where(tracks["parent"] == -1, -1, rows_of(tracks, tracks["parent"]))
        self._current = np.zeros(len(tracks), np.int64)  # 0 until the track has had a mask
        self._track, self._begin, self._parent, self.end = np.full((4, _MOST + 1), -2)  # by label

    def enter(self, frame: int, tracks: pd.Series) -> NDArray[np.int64]:
        """The labels of a frame's cells."""
        rows = rows_of(self._tracks, tracks)
        for row in rows[self.end[self._current[rows]] != frame - 1]:
            label = self._first[row]
            if self._current[row]:
                _check_room(_MOST + 1 - len(self._spare))
                label, self._spare = self._spare[0], self._spare[1:]
            ancestor = row
            while not self._current[ancestor] and self._mothers[ancestor] >= 0:
                ancestor = self._mothers[ancestor]
            self._begin[label], self._parent[label], self._track[label] = frame, self._current[ancestor], row
            self._current[row] = label
        self.end[self._current[rows]] = frame
        return self._current[rows]

    def fill_empty(self, frames: int) -> list[tuple[int, int]]:
        """Lengthens labels into the empty frames. Gives each with the closest that is not, the earlier of two."""
        begin, end = self._begin.copy(), self.end.copy()
        changes = np.bincount(begin[begin >= 0], minlength=frames + 1)
        present = np.cumsum(changes - np.bincount(end[begin >= 0] + 1, minlength=frames + 1))[:-1] > 0
        full, pairs = np.flatnonzero(present), []
        for empty in np.flatnonzero(~present).tolist() if len(full) else ():
            closest = int(full[np.abs(full - empty).argmin()])
            if closest < empty:
                self.end[end == closest] = empty
            else:
                self._begin[(begin == closest) & (self._begin > empty)] = empty
            pairs.append((empty, closest))
        return pairs

    def write(self, folder: Path) -> None:
        used = np.flatnonzero(self._begin >= 0)
        if not len(used):
            warnings.warn("There are no cells, so the challenge's tools will refuse this export.", BigcellWarning, 4)
        np.savetxt(folder / "res_track.txt", np.c_[used, self._begin[used], self.end[used], self._parent[used]], "%d")
        tracks = self._tracks["track"].to_numpy()[self._track[used]]
        if (tracks != used).any():
            pd.DataFrame({"label": used, "track": tracks}).to_csv(folder / "labels.csv", index=False)


def _check_room(labels: int) -> None:
    if labels > _MOST:
        raise InputError(
            f"This needs at least {labels} labels, and the 16-bit masks of ctc hold {_MOST}. "
            "Choose fewer --frames or --lineages, or export ome-zarr or tiff, which have 32 bits."
        )
