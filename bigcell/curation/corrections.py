"""Corrections, anchored by frame and position, and the file in which a result keeps them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.atomic import replacing
from bigcell.store.cells import PLACE

ACTIONS = LINK, NEVER_LINK, NOT_A_CELL, MISSED = "link", "never link", "not a cell", "missed cell"
ENDS = ("", "parent_")  # how the columns of a correction's two cells begin
_DECIMALS = 4  # rounded alike when made and when read, so that saving changes nothing
_MOST_NAMED = 20


@dataclass(frozen=True)
class Corrections:
    """A row for each. The second axis is the cell, then its parent. Where there is no parent, t is -1."""

    action: NDArray[Any]
    t: NDArray[np.int64]  # (n, 2)
    place: NDArray[np.float64]  # (n, 2, 3)
    within: NDArray[np.float64]  # (n, 2): how far a detection may lie from the place; NaN leaves it to its size
    source: NDArray[Any]  # what it was made from, so that the same is not taken twice
    line: NDArray[Any]  # where the user finds it

    @classmethod
    def of(cls, action: Any, t: Any, place: Any, source: Any, line: Any) -> Self:
        """Texts may be the same for all."""
        t = np.asarray(t, np.int64).reshape(-1, 2)
        action, source, line = (np.full(len(t), text, object) for text in (action, source, line))
        return cls(action, t, np.array(place, np.float64).reshape(-1, 2, 3), np.full(t.shape, np.nan), source, line)

    @classmethod
    def none(cls) -> Self:
        return cls.of("", [], [], "", "")

    def __len__(self) -> int:
        return len(self.action)

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, item.name)[chosen] for item in fields(self)))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(part, f.name) for part in (self, other)]) for f in fields(self)))

    def rounded(self) -> Self:
        place, within = self.place.round(_DECIMALS), self.within.round(_DECIMALS)
        return type(self)(self.action, self.t, place, within, self.source, self.line)

    def table(self) -> pd.DataFrame:
        columns: dict[str, Any] = {"action": self.action}
        for end, prefix in enumerate(ENDS):
            if end:
                columns["parent"] = np.where((self.action == LINK) & (self.t[:, 1] < 0), "-1", "")
            columns[f"{prefix}t"] = pd.Series(self.t[:, end], dtype="Int64").mask(self.t[:, end] < 0)
            columns |= {f"{prefix}{axis}": self.place[:, end, i] for i, axis in enumerate(PLACE)}
            columns[f"{prefix}within"] = self.within[:, end]
        return pd.DataFrame(columns | {"source": self.source})

    def digest(self) -> str | None:
        text = self.table().drop(columns="source").to_csv(lineterminator="\n") if len(self) else ""
        return hashlib.sha256(text.encode()).hexdigest() if text else None

    def describe(self, row: int) -> str:
        ends = [
            f"frame {t} at {', '.join(f'{value:g}' for value in place)}"
            for t, place in zip(self.t[row, ::-1], self.place[row, ::-1], strict=True)
            if t >= 0
        ]
        unmothered = ["no parent"] * (self.action[row] == LINK and len(ends) == 1)
        return f"{self.line[row]} ({self.action[row]}: {' to '.join(unmothered + ends)})"

    def keep_in(self, path: Path) -> None:
        """Writes only if there is something new, since the file may be open in a spreadsheet."""
        text = self.table().to_csv(index=False, lineterminator="\n").encode() if len(self) else None
        if text and not (path.exists() and path.read_bytes() == text):
            with replacing(path) as partial:
                partial.write_bytes(text)


def listed(lines: Sequence[str]) -> str:
    """For a message."""
    more = [f"and {len(lines) - _MOST_NAMED} more"] * (len(lines) > _MOST_NAMED)
    return "".join(f"\n  {line}" for line in [*lines[:_MOST_NAMED], *more])
