"""Mends nuclei that were split or merged for a frame or two, in the labels and in the table."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bigcell.repair.shapes import cut_off, read_cell, touch
from bigcell.repair.suspects import PLACE, Hidden, Piece, find_hidden, find_pieces
from bigcell.store.cells import Columns
from bigcell.store.patches import Patches, Voxels
from bigcell.tracking.frames import LONGEST_LINK
from bigcell.tracking.hindsight import with_following

_REACH = LONGEST_LINK - 1


@dataclass
class Mender:
    """Takes consecutive frames and gives them back, three frames later. Counts what it has mended."""

    patches: Patches
    voxel_size: tuple[float, ...]
    first_free_id: int
    joined: int = 0
    split: int = 0
    _continued: dict[int, int] = field(default_factory=dict)  # the track that each false daughter continues

    def mend(self, frames: Iterable[Columns]) -> Iterator[Columns]:
        before: deque[pd.DataFrame] = deque(maxlen=_REACH)
        for frame, ahead in with_following(map(self._with_continued_tracks, frames), _REACH):
            if len(frame):
                frame = self._mend_frame(frame, before, ahead)
            before.append(frame)
            yield {name: frame[name].to_numpy() for name in frame}

    def _with_continued_tracks(self, columns: Columns) -> pd.DataFrame:
        frame = pd.DataFrame(columns)
        frame["track"] = frame["track"].map(self._continued).fillna(frame["track"]).astype(np.int64)
        return frame

    def _mend_frame(self, frame: pd.DataFrame, before: deque[pd.DataFrame], after: list[pd.DataFrame]) -> pd.DataFrame:
        t = int(frame["t"].iloc[0])
        past, future = (pd.concat([frame[:0], *side]) for side in (before, after))
        pieces = find_pieces(frame, past, future, t)
        hidden = find_hidden(frame, past, future, t)
        if not pieces and not hidden:
            return frame

        original = frame.set_index("id", drop=False)
        involved = {*(case.host for case in hidden), *(i for piece in pieces for i in (piece.id, *piece.hosts))}
        stored = self._read(original.loc[sorted(involved)])
        cells = original.copy()
        shapes: dict[int, Voxels] = {}
        for piece in pieces:
            if self._join(piece, cells, stored, shapes):
                self._reject(piece.id, cells, past, after)
        born = [row for case in hidden if (row := self._split(case, cells, stored, shapes, after)) is not None]
        if not shapes:
            return frame
        cells = pd.concat([cells, *born])
        for i, voxels in shapes.items():
            cells.loc[i, [*PLACE, "volume"]] = [
                *(voxels.mean(axis=0) * self.voxel_size),
                len(voxels) * np.prod(self.voxel_size),
            ]

        # Labels stay 1 to N: new cells, and those now numbered too high, take the numbers that are free.
        present = cells["label"] != 0
        moving = present & ~cells["label"].between(1, present.sum())
        cells.loc[moving, "label"] = np.setdiff1d(np.arange(1, present.sum() + 1), cells["label"])
        stored |= self._read(original.loc[cells.index[moving].intersection(original.index).difference(list(stored))])
        self._patch(t, original, stored, cells, {i: stored[i] for i in cells.index[moving] if i in stored} | shapes)
        return cells.reset_index(drop=True)

    def _read(self, cells: pd.DataFrame) -> dict[int, Voxels]:
        def read(row: tuple[float, ...]) -> Voxels:
            t, label, volume, *place = row
            voxels = round(volume / np.prod(self.voxel_size))
            return read_cell(
                self.patches.store.levels[0], int(t), int(label), np.divide(place, self.voxel_size), voxels
            )

        rows = cells[["t", "label", "volume", *PLACE]].itertuples(index=False)
        return dict(zip(cells.index, self.patches.map(read, rows), strict=True))

    def _join(self, piece: Piece, cells: pd.DataFrame, stored: dict[int, Voxels], shapes: dict[int, Voxels]) -> bool:
        for host in piece.hosts:
            if touch(stored[host], stored[piece.id]):
                shapes[host] = np.concatenate([shapes.get(host, stored[host]), stored[piece.id]])
                cells.loc[piece.id, "label"] = 0
                self.joined += 1
                return True
        return False

    def _reject(self, piece: int, cells: pd.DataFrame, past: pd.DataFrame, after: list[pd.DataFrame]) -> None:
        """Takes a piece out of the lineage. If it passed for a daughter, her sister is the mother after all."""
        mother = cells.loc[piece, "parent"]
        cells.loc[piece, ["parent", "confidence", "track", "rejected"]] = [-1, np.nan, 0, True]
        for frame in after:
            frame.loc[frame["parent"] == piece, ["parent", "confidence"]] = [-1, np.nan]
        for track in past.loc[past["id"] == mother, "track"]:
            for sister in pd.concat([cells, *after]).query("parent == @mother")["track"]:
                self._continued[sister] = track
                for frame in (cells, *after):
                    frame.loc[frame["track"] == sister, "track"] = track

    def _split(
        self,
        case: Hidden,
        cells: pd.DataFrame,
        stored: dict[int, Voxels],
        shapes: dict[int, Voxels],
        after: list[pd.DataFrame],
    ) -> pd.DataFrame | None:
        """The new cell's row, which takes its place in the track. Its label is still to be chosen."""
        voxels = stored[case.host]
        part = (
            None if case.host in shapes else cut_off(np.multiply(voxels, self.voxel_size), case.direction, case.share)
        )
        if part is None:
            return None
        new_id = self.first_free_id + self.split
        self.split += 1
        shapes[case.host], shapes[new_id] = voxels[~part], voxels[part]
        later, child = next((frame, rows) for frame in after if (rows := frame["id"] == case.child).any())
        row = later[child].assign(id=new_id, t=cells["t"].iloc[0], label=-1).set_axis([new_id])
        later.loc[child, "parent"] = new_id
        return row

    def _patch(
        self, t: int, original: pd.DataFrame, stored: dict[int, Voxels], cells: pd.DataFrame, shapes: dict[int, Voxels]
    ) -> None:
        def listed(table: pd.DataFrame, parts: dict[int, Voxels]) -> pd.Series:
            labels = np.repeat(table.loc[list(parts), "label"].to_numpy(), [len(voxels) for voxels in parts.values()])
            return pd.Series(labels, np.ravel_multi_index(tuple(np.concatenate(list(parts.values())).T), shape))

        shape = self.patches.store.levels[0].shape[1:]
        new = listed(cells, shapes)
        old = listed(original, stored).loc[new.index]
        changed = (old != new).to_numpy()
        voxels = np.stack(np.unravel_index(new.index[changed], shape), axis=1)
        self.patches.apply(t, voxels, old.to_numpy()[changed], new.to_numpy()[changed])
