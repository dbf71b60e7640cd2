"""One file of zarr's sharding codec: zstd chunks of uint32, then their index and its checksum.

zarr's own pipeline takes twice the time for labels, and tensorstore takes most of a second to import.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import google_crc32c
import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from bigcell.atomic import replacing
from bigcell.blocks.grid import BlockGrid, Index
from bigcell.errors import BigcellError

_ABSENT = np.iinfo(np.uint64).max
_CODEC = Zstd(level=1)
_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class Shard:
    """A chunk that is absent holds zeros, and so does a shard without a file."""

    path: Path
    chunks: BlockGrid  # of a whole shard, even where the array ends within it

    def read(self, wanted: Iterable[Index]) -> dict[Index, bytes]:
        if not self.path.exists():
            return {}
        size, found = 16 * math.prod(self.chunks.counts), {}
        with self.path.open("rb") as file:
            file.seek(max(file.seek(0, 2) - size - _CHECKSUM_BYTES, 0))
            index = file.read(size)
            if file.read() != _checksum(index):
                raise BigcellError(f"{self.path} is damaged. Restore it, or delete the result and run again")
            places = np.frombuffer(index, "<u8").reshape(*self.chunks.counts, 2)
            for chunk in wanted:
                if places[chunk][0] != _ABSENT:
                    file.seek(int(places[chunk][0]))
                    found[chunk] = file.read(int(places[chunk][1]))
        return found

    def write(self, encoded: Mapping[Index, bytes]) -> None:
        places = np.full((*self.chunks.counts, 2), _ABSENT, "<u8")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path, durable=True) as partial, partial.open("wb") as file:
            for chunk in sorted(encoded):
                places[chunk] = file.tell(), file.write(encoded[chunk])
            file.write(places.tobytes() + _checksum(places.tobytes()))

    def encode(self, labels: NDArray[np.uint32]) -> bytes:
        """`labels` may end before the chunk does."""
        if labels.shape != self.chunks.block:
            labels = np.pad(labels, [(0, n - held) for n, held in zip(self.chunks.block, labels.shape, strict=True)])
        return bytes(_CODEC.encode(np.ascontiguousarray(labels, "<u4")))

    def decode(self, encoded: bytes | None) -> NDArray[np.uint32]:
        labels = np.zeros(self.chunks.block, "<u4")
        if encoded:
            _CODEC.decode(encoded, labels)
        return labels


def _checksum(index: bytes) -> bytes:
    return int(google_crc32c.value(index)).to_bytes(_CHECKSUM_BYTES, "little")
