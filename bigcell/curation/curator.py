"""Turns corrections into rules for the tracker, frame by frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bigcell.curation.conflicts import conflicts
from bigcell.curation.corrections import LINK, MISSED, NEVER_LINK, NOT_A_CELL, Corrections
from bigcell.curation.matching import locate
from bigcell.store.cells import Columns
from bigcell.tracking.frames import LONGEST_LINK, Rules


@dataclass
class CuratorMemory:
    """A row for each correction."""

    ids: NDArray[np.int64]  # (n, 2): of its cell and its parent; -1 until they are found
    outvoted: NDArray[np.int64]  # by which other correction, since they have come to mean the same cell; else -1
    forbade: NDArray[np.bool_]  # whether it kept mending from making a cell

    @classmethod
    def of(cls, count: int) -> Self:
        return cls(np.full((count, 2), -1), np.full(count, -1), np.zeros(count, bool))


@dataclass
class Curator:
    """A frame's rules are known once `take` has seen it and the LONGEST_LINK frames after it."""

    corrections: Corrections
    thickness: float | None
    missed_ids: NDArray[np.int64]
    memory: CuratorMemory

    def take(self, t: int, rows: Columns, field: NDArray[np.float64] | None) -> Columns:
        """The rows, and after them those of the cells that were missed."""
        corrections, memory = self.corrections, self.memory
        if not (corrections.t == t).any():
            return rows
        located = locate(corrections, t, rows, self.thickness, self.missed_ids, field)
        memory.ids[located.ends] = located.rows["id"][located.found]
        recent = np.flatnonzero(self._standing() & (corrections.t[:, 0] >= t - LONGEST_LINK))
        order = recent[np.argsort(corrections.t[recent, 0], kind="stable")]
        for row, others, _ in conflicts(corrections, memory.ids, order):
            memory.outvoted[row] = others[0]
        return located.rows

    def rules(self, t: int) -> Rules | None:
        times, ids, standing = self.corrections.t, self.memory.ids, self._standing()
        here, links, mothered = standing & (times[:, 0] == t), standing & self._is[LINK], times[:, 1] >= 0
        rules = Rules(
            links=ids[here & links & mothered, ::-1],
            barred=ids[here & self._is[NEVER_LINK], ::-1],
            parentless=ids[here & links & ~mothered, 0],
            waiting=ids[links & mothered & (times[:, 1] < t) & (t < times[:, 0]), 1],
            cells=self.cells(t),
        )
        return rules if any(map(len, vars(rules).values())) else None

    def cells(self, t: int) -> NDArray[np.int64]:
        """The ids that are cells for certain."""
        vouching = self._standing() & (self._is[LINK] | self._is[MISSED])
        return self.memory.ids[vouching[:, None] & (self.corrections.t == t)]

    def not_cells(self, t: int) -> NDArray[np.int64]:
        return self.memory.ids[self._standing() & self._is[NOT_A_CELL] & (self.corrections.t[:, 0] == t), 0]

    def forbids(self, t: int, place: NDArray[np.float64]) -> bool:
        """Whether mending must not make a cell about here."""
        corrections = self.corrections
        rows = np.flatnonzero(self._is[NOT_A_CELL] & (corrections.t[:, 0] == t) & (self.memory.ids[:, 0] == -1))
        near = rows[np.linalg.norm(corrections.place[rows, 0] - place, axis=1) <= 2 * corrections.within[rows, 0]]
        self.memory.forbade[near] = True
        return bool(len(near))

    def unused(self) -> list[str]:
        """Once all frames are through: the corrections that had no effect, and why."""
        corrections, outvoted = self.corrections, self.memory.outvoted
        return [
            f"{corrections.describe(row)} "
            + ("matches no cell" if outvoted[row] < 0 else f"now contradicts {corrections.describe(outvoted[row])}")
            for row in np.flatnonzero(~self._standing() & ~self.memory.forbade).tolist()
        ]

    @cached_property
    def _is(self) -> dict[str, NDArray[np.bool_]]:
        return {action: self.corrections.action == action for action in (LINK, NEVER_LINK, NOT_A_CELL, MISSED)}

    def _standing(self) -> NDArray[np.bool_]:
        return ((self.memory.ids != -1) | (self.corrections.t < 0)).all(axis=1) & (self.memory.outvoted < 0)
