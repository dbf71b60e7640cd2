"""Which detections the lineage says were cut in two, or hold two nuclei. Tables are rows of cells.parquet."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

PLACE = ["z", "y", "x"]
_NEIGHBOURS = 4
# The sum of the parts may differ from the volume that they should make up by this factor.
_TOLERANCE = 1.35


@dataclass(frozen=True)
class Piece:
    """A detection that does not last, and the cells that lack about its volume, likeliest first."""

    id: int
    hosts: list[int]


@dataclass(frozen=True)
class Hidden:
    """A cell that its track skipped, where another detection has grown by its volume."""

    host: int
    child: int  # where the track goes on
    share: float  # of the host's volume
    direction: NDArray[np.float64]  # from the host's centre to where the cell should be


def find_pieces(frame: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, t: int) -> list[Piece]:
    """Among the rejected detections, and the tracks that begin here and end within two frames."""
    doubtful = frame["rejected"]
    if len(before) and (after["t"] >= t + 2).any():
        lasting = pd.concat([before["track"], after.loc[after["t"] >= t + 2, "track"]])
        dividing = pd.concat([frame, after]).set_index("id")["track"].reindex(after["parent"])
        dividing = dividing[dividing.to_numpy() != after["track"].to_numpy()]
        # A daughter whose sister was seen a frame earlier is part of a division that can no longer be undone.
        late = frame["parent"].isin(before["parent"]) & (frame["parent"] != -1)
        doubtful = doubtful | ~(frame["track"].isin(lasting) | frame["track"].isin(dividing) | late)
    pieces, kept = frame[doubtful], frame[~doubtful]
    if pieces.empty or kept.empty:
        return []
    around = pd.concat([before[before["t"] >= t - 2], after[after["t"] <= t + 2]])
    # A split that lasts two frames lowers a neighbouring volume too, so the largest is the nucleus's own.
    expected = kept["track"].map(around.groupby("track")["volume"].max()).to_numpy()
    near = _nearest(kept, pieces[PLACE].to_numpy())
    alone = kept["volume"].to_numpy()[near] / expected[near]
    together = alone + pieces["volume"].to_numpy()[:, None] / expected[near]
    fits = (np.abs(np.log(together)) < np.abs(np.log(alone))) & (together < _TOLERANCE)
    hosts = kept["id"].to_numpy()[near]
    return [Piece(i, h[f].tolist()) for i, h, f in zip(pieces["id"], hosts, fits, strict=True) if f.any()]


def find_hidden(frame: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, t: int) -> list[Hidden]:
    """`before` and `after` hold the cells of all the frames that a link can span."""
    kept = frame[~frame["rejected"]]
    bridges = after.merge(before, left_on=["parent", "track"], right_on=["id", "track"], suffixes=("", "_was"))
    if bridges.empty or kept.empty:
        return []
    was, will_be = bridges[[f"{axis}_was" for axis in PLACE]].to_numpy(), bridges[PLACE].to_numpy()
    places = was + ((t - bridges["t_was"]) / (bridges["t"] - bridges["t_was"])).to_numpy()[:, None] * (will_be - was)
    volumes = (bridges["volume"] + bridges["volume_was"]).to_numpy() / 2
    earlier = before[before["t"] == t - 1].set_index("id")
    own = kept["parent"].map(earlier["volume"]).to_numpy()
    found: dict[int, Hidden] = {}
    for child, place, volume, rows in zip(bridges["id"], places, volumes, _nearest(kept, places), strict=True):
        for row in rows:
            host = kept.iloc[row]
            grown = host["volume"] - own[row] > volume / 2
            if grown and host["volume"] < _TOLERANCE * (own[row] + volume) and host["id"] not in found:
                direction = place - host[PLACE].to_numpy(float)
                found[host["id"]] = Hidden(host["id"], child, volume / (own[row] + volume), direction)
                break
    return list(found.values())


def _nearest(cells: pd.DataFrame, places: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.asarray(KDTree(cells[PLACE]).query(places, range(1, min(_NEIGHBOURS, len(cells)) + 1))[1])
