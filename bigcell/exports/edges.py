"""Puts links in order of lineage, by a counting sort on disk."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.store.tracks import rows_of

_EDGE = np.dtype([("slot", "i4"), ("lineage", "i4"), ("source", "i4"), ("target", "i4"), ("confidence", "f4")])
_BUCKET = 2**19  # edges sorted in memory at once


class EdgesByLineage:
    """A lineage has one edge fewer than cells, so each edge's final slot is known when it arrives."""

    def __init__(self, tracks: pd.DataFrame, spill: IO[bytes]) -> None:
        self._tracks, self._spill = tracks, spill
        self._roots = rows_of(tracks, tracks["lineage"])
        counts = np.zeros(len(tracks), np.int32)
        np.add.at(counts, self._roots, tracks["cells"].to_numpy(np.int32) - (tracks["parent"] == -1).to_numpy())
        self.lineages = tracks["track"].to_numpy()[counts > 0]  # those that have an edge
        self._next = np.cumsum(counts, dtype=np.int32) - counts
        self._filled = [0] * -(-int(counts.sum()) // _BUCKET)

    def add(self, cells: pd.DataFrame, parents: NDArray[Any], ids: NDArray[Any]) -> None:
        linked = parents != -1
        roots = self._roots[rows_of(self._tracks, cells["track"][linked])]
        slots = self._next[roots] + pd.Series(roots).groupby(roots).cumcount().to_numpy()
        np.add.at(self._next, roots, np.int32(1))
        lineages = self._tracks["track"].to_numpy()[roots]
        edges = np.rec.fromarrays([slots, lineages, parents[linked], ids[linked], cells["confidence"][linked]], _EDGE)
        for bucket, rows in pd.Series(slots).groupby(slots // _BUCKET).indices.items():
            self._spill.seek((int(bucket) * _BUCKET + self._filled[bucket]) * _EDGE.itemsize)
            self._spill.write(edges[rows].tobytes())
            self._filled[bucket] += len(rows)

    def sorted(self) -> Iterator[NDArray[Any]]:
        self._spill.seek(0)
        for count in self._filled:
            edges = np.frombuffer(self._spill.read(count * _EDGE.itemsize), _EDGE)
            yield edges[np.argsort(edges["slot"])]
