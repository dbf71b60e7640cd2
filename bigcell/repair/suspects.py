"""Which detections the lineage says were cut in two, or hold two nuclei. Tables are rows of cells.parquet."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bigcell.store.cells import Columns, places, select, stack

_NEIGHBOURS = 4
# The sum of the parts may differ from the volume that they should make up by this factor.
_TOLERANCE = 1.35


@dataclass(frozen=True)
class Piece:
    """A detection that does not last, and the cells that lack about its volume, likeliest first. Rows of the frame."""

    row: int
    hosts: list[int]


@dataclass(frozen=True)
class Hidden:
    """A cell that may lie within the detection in the row `host`."""

    host: int
    id: int  # of where its track goes on, or its own if it has a row already
    share: float  # of the host's volume
    place: NDArray[np.float64]


def find_pieces(frame: Columns, before: Columns, after: Columns, t: int, certain: NDArray[np.bool_]) -> list[Piece]:
    """Among the rejected detections, and the tracks that begin here and end within two frames."""
    doubtful = frame["rejected"]
    if len(before["t"]) and (after["t"] >= t + 2).any():
        lasting = np.concatenate([before["track"], after["track"][after["t"] >= t + 2]])
        mothers = look_up(stack([frame, after], ("id", "track")), "track", after["parent"], -1)
        dividing = mothers[mothers != after["track"]]
        # A daughter whose sister was seen a frame earlier is part of a division that can no longer be undone.
        late = np.isin(frame["parent"], before["parent"]) & (frame["parent"] != -1)
        doubtful = doubtful | ~(np.isin(frame["track"], lasting) | np.isin(frame["track"], dividing) | late | certain)
    pieces, kept = np.flatnonzero(doubtful), np.flatnonzero(~doubtful & (frame["label"] > 0))
    if not len(pieces) or not len(kept):
        return []
    around = stack([before, after], ("t", "track", "volume"))
    around = select(around, np.abs(around["t"] - t) <= 2)
    near = _nearest(frame, kept, places(frame)[pieces])
    # A split that lasts two frames lowers a neighbouring volume too, so the largest is the nucleus's own.
    largest = pd.Series(around["volume"]).groupby(around["track"]).max()
    expected = largest.reindex(frame["track"][near].ravel()).to_numpy().reshape(near.shape)
    alone = frame["volume"][near] / expected
    together = alone + frame["volume"][pieces, None] / expected
    fits = (np.abs(np.log(together)) < np.abs(np.log(alone))) & (together < _TOLERANCE)
    return [Piece(i, hosts[f].tolist()) for i, hosts, f in zip(pieces.tolist(), near, fits, strict=True) if f.any()]


def find_hidden(frame: Columns, before: Columns, after: Columns, t: int) -> list[Hidden]:
    """Cells that their tracks skipped, where another detection has grown by their volume.

    `before` and `after` hold the cells of all the frames that a link can span.
    """
    kept = _outlined(frame)
    will_be = select(after, look_up(before, "track", after["parent"], -1) == after["track"])
    if not len(will_be["t"]) or not len(kept):
        return []
    was = select(before, pd.Index(before["id"]).get_indexer(will_be["parent"]))
    where = places(was) + ((t - was["t"]) / (will_be["t"] - was["t"]))[:, None] * (places(will_be) - places(was))
    volumes = (will_be["volume"] + was["volume"])[:, None] / 2
    near = _nearest(frame, kept, where)
    own = look_up(select(before, before["t"] == t - 1), "volume", frame["parent"], np.nan)[near]
    fits = (frame["volume"][near] - own > volumes / 2) & (frame["volume"][near] < _TOLERANCE * (own + volumes))
    shares = volumes / (own + volumes)
    found: dict[int, Hidden] = {}
    for i in np.flatnonzero(fits.any(axis=1)):
        for host, share in zip(near[i, fits[i]].tolist(), shares[i, fits[i]], strict=True):
            if host not in found:
                found[host] = Hidden(host, int(will_be["id"][i]), share, where[i])
                break
    return list(found.values())


def find_missed(frame: Columns, before: Columns) -> list[Hidden]:
    """The cells that the user has added, each with the nearest detection."""
    missed, kept = select(frame, (frame["label"] == 0) & ~frame["rejected"]), _outlined(frame)
    if not len(missed["t"]) or not len(kept):
        return []
    hosts = _nearest(frame, kept, places(missed))[:, 0]
    shares = look_up(before, "volume", missed["parent"], np.nan) / frame["volume"][hosts]
    shares = np.where(shares < 0.8, shares, 0.5)
    return list(map(Hidden, hosts.tolist(), missed["id"].tolist(), shares, places(missed)))


def look_up(rows: Columns, name: str, ids: NDArray[np.int64], absent: float) -> NDArray[Any]:
    return np.append(rows[name], absent)[pd.Index(rows["id"]).get_indexer(ids)]


def _outlined(frame: Columns) -> NDArray[np.intp]:
    return np.flatnonzero(~frame["rejected"] & (frame["label"] > 0))


def _nearest(frame: Columns, among: NDArray[np.intp], where: NDArray[np.float64]) -> NDArray[np.intp]:
    return among[KDTree(places(frame)[among]).query(where, range(1, min(_NEIGHBOURS, len(among)) + 1))[1]]
