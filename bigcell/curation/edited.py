"""Corrections from a lineage that was exported, edited in another program, and saved again."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bigcell.curation.corrections import LINK, MISSED, NEVER_LINK, NOT_A_CELL, Corrections
from bigcell.curation.matching import nearest_cells
from bigcell.errors import InputError
from bigcell.store.cells import PLACE

Rows = NDArray[np.intp]


def differences(
    name: str, source: str, spots: pd.DataFrame, cells: pd.DataFrame, thickness: float | None, all_lineages: bool
) -> tuple[Corrections, int]:
    """What must hold for the result's `cells`, in the frames of `spots`, to become them.

    A lineage that is absent as a whole counts as deleted only if `all_lineages` were exported. Also gives the number
    of lineages that were left alone for that reason.
    """
    cell_of = _match(spots, cells, thickness)
    if len(cells) and (cell_of >= 0).mean() < 0.5:
        raise InputError(
            f"Only {(cell_of >= 0).sum()} of the {len(spots)} spots in {name} lie on cells of this result. "
            "Edit an export of this result, and keep its frame numbers and its unit of length."
        )
    kept, spot_of = ~cells["rejected"].to_numpy(), np.full(len(cells), -1)
    spot_of[cell_of[cell_of >= 0]] = np.flatnonzero(cell_of >= 0)
    now, parent_cells = _parent_rows(spots), _parent_rows(cells)
    was = _follow(spot_of, _follow(parent_cells, cell_of))

    linked = np.flatnonzero(parent_cells >= 0)
    links = coo_array((np.ones(len(linked)), (linked, parent_cells[linked])), shape=(len(cells),) * 2)
    lineage = connected_components(links, directed=False)[1]
    absent = kept & (spot_of < 0)
    deleted = absent & (all_lineages | np.isin(lineage, lineage[spot_of >= 0]))

    # A sister that stays is given too, or the tracker would be free to drop her for the new child.
    mothers = now[(now != was) & (now >= 0)]
    drawn, cut = np.flatnonzero(np.isin(now, mothers)), np.flatnonzero((was >= 0) & (now < 0))
    added = np.flatnonzero(~np.append(kept, False)[cell_of])

    def made(action: str, table: pd.DataFrame, rows: Rows, parents: Rows | None = None) -> Corrections:
        ends = np.column_stack([rows, np.full(len(rows), -1) if parents is None else parents[rows]])
        t = np.append(table["t"].to_numpy(), -1)[ends]
        place = np.vstack([table[list(PLACE)].to_numpy(), np.full(3, np.nan)])[ends]
        return Corrections.of(action, t, place, source, f"an edit in {name}")

    # A spot that was nudged still means its cell.
    spots = spots.copy()
    spots.loc[cell_of >= 0, list(PLACE)] = cells[list(PLACE)].to_numpy()[cell_of[cell_of >= 0]]
    corrections = made(NOT_A_CELL, cells, np.flatnonzero(deleted)) + made(MISSED, spots, added)
    corrections += made(LINK, spots, drawn, now) + made(NEVER_LINK, spots, cut, was)
    return corrections, len(np.unique(lineage[absent & ~deleted]))


def _match(spots: pd.DataFrame, cells: pd.DataFrame, thickness: float | None) -> Rows:
    """Each spot's row of the cells, or -1. By position, since programs number spots anew."""
    cell_of, frames, where = np.full(len(spots), -1), cells.groupby("t").indices, spots[list(PLACE)].to_numpy()
    columns = {name: cells[name].to_numpy() for name in ("id", *PLACE, "volume")}
    for t, own in spots.groupby("t").indices.items():
        if t in frames:
            rows = {name: values[frames[t]] for name, values in columns.items()}
            nearest, distance, reach = nearest_cells(rows, where[own], thickness)
            order = np.argsort(distance, kind="stable")
            order = order[distance[order] <= reach[order]]
            first = order[np.unique(nearest[order], return_index=True)[1]]
            cell_of[own[first]] = frames[t][nearest[first]]
    return cell_of


def _parent_rows(table: pd.DataFrame) -> Rows:
    return pd.Index(table["id"]).get_indexer(table["parent"])


def _follow(values: Rows, rows: Rows) -> Rows:
    return np.append(values, -1)[rows]
