"""Mends nuclei that were split or merged for a frame or two, in the labels and in the table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import starmap
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.movie.movie import Movie
from bigcell.repair.outlines import Outlines
from bigcell.repair.suspects import Hidden, find_hidden, find_missed, find_pieces, look_up
from bigcell.store.cells import FIRST_MENDED_ID, PLACE, Columns, select, stack
from bigcell.store.measurements import Ruler
from bigcell.store.patches import Patch, Patches
from bigcell.tracking.frames import LONGEST_LINK
from bigcell.tracking.hindsight import with_following

_REACH = LONGEST_LINK - 1
_EVIDENCE = ("id", "t", *PLACE, "volume", "parent", "track")

Frame = tuple[int, Columns]


class Verdicts(Protocol):
    """What the user has decided, which mending must respect."""

    def cells(self, t: int) -> NDArray[np.int64]: ...

    def forbids(self, t: int, place: NDArray[np.float64]) -> bool: ...


@dataclass
class MenderMemory:
    before: list[Columns] = field(default_factory=list)
    waiting: list[Frame] = field(default_factory=list)
    continued: dict[int, int] = field(default_factory=dict)  # the track that each false daughter continues
    joined: int = 0
    split: int = 0


@dataclass
class Mender:
    """Takes consecutive frames and gives them back, three frames later, with their labels patched."""

    patches: Patches
    ruler: Ruler
    movie: Movie | None  # for the light of cells that are cut
    verdicts: Verdicts
    memory: MenderMemory

    def mend(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        return starmap(self._step, with_following(map(self._continue_tracks, frames), _REACH, self.memory.waiting))

    def _continue_tracks(self, frame: Frame) -> Frame:
        if continued := self.memory.continued:
            tracks, found = frame[1]["track"], pd.Index(continued).get_indexer(frame[1]["track"])
            tracks[found >= 0] = np.array([*continued.values()])[found[found >= 0]]
        return frame

    def _step(self, frame: Frame, following: list[Frame]) -> Frame:
        t, memory = frame[0], self.memory
        rows, patch = self._mend_frame(*frame, following)
        self.patches.put(t, patch)
        memory.before = [*memory.before, {name: rows[name] for name in _EVIDENCE}][-_REACH:]
        if memory.continued:
            # A track that none of these frames holds cannot come back.
            alive = stack([rows, *(later for _, later in following)], ["track"])["track"]
            kept = np.isin([*memory.continued.values()], alive)
            memory.continued = dict(pair for pair, keep in zip(memory.continued.items(), kept, strict=True) if keep)
        return t, rows

    def _mend_frame(self, t: int, frame: Columns, following: list[Frame]) -> tuple[Columns, Patch | None]:
        after, none = [later for _, later in following], select(frame, np.zeros(0, int))
        past, future = stack([none, *self.memory.before], _EVIDENCE), stack([none, *after], _EVIDENCE)
        pieces = find_pieces(frame, past, future, t, np.isin(frame["id"], self.verdicts.cells(t)))
        missed = find_missed(frame, past)
        hidden = [case for case in find_hidden(frame, past, future, t) if not self.verdicts.forbids(t, case.place)]
        if not pieces and not missed and not hidden:
            return frame, None

        outlines = Outlines(t, frame, self.patches, self.ruler)
        outlines.load([*(case.host for case in missed + hidden), *(row for p in pieces for row in (p.row, *p.hosts))])
        for piece in pieces:
            outlines.join(piece)
        for case in missed:
            outlines.split(case, int(np.argmax(frame["id"] == case.id)))
        born: list[Hidden] = []
        for case in hidden:
            if outlines.split(case, len(frame["id"]) + len(born)):
                born.append(case)
        rows = stack([frame, self._fill_gaps(t, born, after) if born else none])
        patch = outlines.finish(rows, self.movie)
        self._reject(list(outlines.joined), rows, past, following)
        return rows, patch

    def _fill_gaps(self, t: int, born: list[Hidden], after: list[Columns]) -> Columns:
        """Rows for new cells, which take their places in the tracks."""
        children = pd.Index([case.id for case in born])
        ids = FIRST_MENDED_ID + self.memory.split + np.arange(len(born))
        self.memory.split += len(born)
        found = []
        for later in after:
            which = children.get_indexer(later["id"])
            found.append(select(later, which >= 0))
            later["parent"][which >= 0] = ids[which[which >= 0]]
        rows = stack(found)
        rows = select(rows, pd.Index(rows["id"]).get_indexer(children))
        return rows | {"id": ids, "t": np.full(len(ids), t), "label": np.zeros_like(ids)}

    def _reject(self, pieces: list[int], rows: Columns, past: Columns, following: list[Frame]) -> None:
        """Takes pieces out of the lineage. If one passed for a daughter, her sister is the mother after all."""
        self.memory.joined += len(pieces)
        mothers = select(past, np.isin(past["id"], rows["parent"][pieces]))
        for name, value in {"parent": -1, "confidence": np.nan, "track": 0, "rejected": True}.items():
            rows[name][pieces] = value
        for _, later in following:
            orphans = np.isin(later["parent"], rows["id"][pieces])
            later["parent"][orphans], later["confidence"][orphans] = -1, np.nan
        for frame in [(0, rows), *following]:
            own, tracks = frame[1]["track"], look_up(mothers, "track", frame[1]["parent"], 0)
            self.memory.continued |= zip(own[tracks > 0].tolist(), tracks[tracks > 0].tolist(), strict=True)
            self._continue_tracks(frame)
