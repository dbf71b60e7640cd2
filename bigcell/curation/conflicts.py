"""Corrections that cannot all hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from bigcell.curation.corrections import LINK, MISSED, NEVER_LINK, NOT_A_CELL, Corrections


def conflicts(
    corrections: Corrections, cells: NDArray[np.int64], order: Iterable[int]
) -> Iterator[tuple[int, list[int], str]]:
    """Each correction that goes against those before it in `order` that stand; those; and why.

    `cells` is (n, 2): a number for each correction's cell and its parent, -1 for no parent.
    """
    said: dict[tuple[object, ...], int] = {}  # the first correction that says a thing
    children: dict[int, dict[int, int]] = defaultdict(dict)
    for row in order:
        action, (cell, parent) = corrections.action[row], cells[row].tolist()
        real = [c for c in (cell, parent) if c != -1 and action in (LINK, MISSED)]
        against: dict[tuple[object, ...], str] = {(NOT_A_CELL, c): "it is a cell and it is not" for c in real}
        if action == NOT_A_CELL:
            against["cell", cell] = "it is a cell and it is not"
        elif action in (LINK, NEVER_LINK):
            against[LINK if action == NEVER_LINK else NEVER_LINK, cell, parent] = "they are linked and they are not"
        if action == LINK and (LINK, cell, parent) not in said:
            against["child", cell] = "a cell has one parent"
        sisters = [other for child, other in children[parent].items() if child != cell] if action == LINK else []
        if clashes := [key for key in against if key in said]:
            yield row, [said[clashes[0]]], against[clashes[0]]
        elif len(sisters) > 1 and parent != -1:
            yield row, sisters, "a mother has two daughters at most"
        else:
            says: list[tuple[object, ...]] = [(action, cell, parent), (action, cell), *(("cell", c) for c in real)]
            if action == LINK:
                says.append(("child", cell))
            if action == LINK and parent != -1:
                children[parent].setdefault(cell, row)
            for key in says:
                said.setdefault(key, row)
