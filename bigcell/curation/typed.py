"""A table of corrections, as the user typed it or as a result keeps it."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.curation.corrections import ACTIONS, ENDS, LINK, MISSED, NEVER_LINK, Corrections
from bigcell.errors import InputError
from bigcell.store.cells import PLACE
from bigcell.text import numbers, pick_columns

LAYOUT = (
    "Corrections need the column action, and id and parent, or t, z, y, x and parent_t, parent_z, parent_y, parent_x. "
    "An edited lineage needs id, t, z, y, x and parent."
)
_IDS = ("id", "parent")
_NUMBERS = [*_IDS, *(f"{prefix}{name}" for prefix in ENDS for name in ("t", *PLACE, "within"))]


def read_typed(
    path: Path, table: pd.DataFrame, taken: set[str], cells_with: Callable[[NDArray[np.int64]], pd.DataFrame]
) -> tuple[Corrections, NDArray[np.int64]]:
    """The rows whose source is not among those `taken`, and the ids that they state beside positions, (n, 2)."""
    name = str(path)
    table = table.rename(columns=lambda column: re.sub(r"[\s-]+", "_", column)).rename(columns={"parent_id": "parent"})
    table = pick_columns(name, table, ["action"], [*_NUMBERS, "source"], LAYOUT)
    words = table["action"].fillna("").astype(str).str.lower().str.replace(r"[\s_-]+", " ", regex=True).str.strip()
    actions = words.replace({"missed": MISSED}).to_numpy(object)

    def refuse(wrong: NDArray[np.bool_], fault: str) -> None:
        if wrong.any():
            raise InputError(f"Line {table.index[wrong.argmax()]} of {name} {fault}.")

    def column(key: str) -> NDArray[np.float64]:
        whole = key in _IDS or key.endswith("t")
        return numbers(name, table[key], whole, -1 if whole else np.nan).to_numpy()

    refuse(~np.isin(actions, ACTIONS), f"has no action that is known. Give one of: {', '.join(ACTIONS)}")
    ids, t, within = (
        np.column_stack([column(key) for key in keys])
        for keys in (_IDS, ("t", "parent_t"), ("within", "parent_within"))
    )
    place = np.stack([np.column_stack([column(prefix + axis) for axis in PLACE]) for prefix in ENDS], axis=1)
    placed, pair = (t >= 0) & ~np.isnan(place[..., 1:]).any(axis=2), np.isin(actions, (LINK, NEVER_LINK))
    named, hinted = placed | (ids != -1), (t != -1) | ~np.isnan(place).all(axis=2)
    refuse(~named[:, 0], "names no cell. Give its id, or its t, z, y and x")
    unmothered = (actions == LINK) & table["parent"].notna().to_numpy() & ~hinted[:, 1]
    refuse(pair & ~named[:, 1] & ~unmothered, "names no parent. Give its id (-1 for none), or its frame and position")
    refuse(~pair & named[:, 1], "names a parent, which only a link has. Leave that empty")

    stated = zip(actions, ids.tolist(), t.tolist(), place.reshape(-1, 6).tolist(), strict=True)
    rows = (" ".join([a, *(str(n) for n in (*i, *f, *p) if n != -1 and n == n)]) for a, i, f, p in stated)
    source = np.array([f"from {path.name}: {row}" for row in rows], object)
    kept = table["source"].astype("string").str.match("from .+: ", na=False).to_numpy(bool)
    source = np.where(kept, table["source"], source)
    new = np.array([text not in taken for text in source], bool)

    by_id = (ids != -1) & new[:, None]
    cells = cells_with(ids[by_id]).set_index("id")
    known = by_id & np.isin(ids, cells.index)
    refuse(
        (by_id & ~known & ~placed).any(axis=1),
        "has an id that is not in the result. Take ids from the cells.parquet of a finished run, or give positions",
    )
    found = cells.loc[ids[known & ~placed]]
    t[known & ~placed], place[known & ~placed] = found["t"], found[list(PLACE)]
    lines = [f"line {line} of {name}" for line in table.index]
    corrections = Corrections.of(actions, t, place, source, lines)
    corrections.within[:] = within
    ids = np.where(known & placed, ids, -1)
    backwards = corrections.t[:, 1] > corrections.t[:, 0]
    for values in (corrections.t, corrections.place, corrections.within, ids):
        values[backwards] = values[backwards, ::-1]
    return corrections[new], ids[new]
