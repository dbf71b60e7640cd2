"""What segmentation found in each frame, kept so that tracking can be redone without it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.atomic import replacing


@dataclass(frozen=True)
class FrameRecord:
    sums: NDArray[np.int64]  # a row for each label from 1: its voxels, and the sums of their z, y and x indices
    bounds: NDArray[np.int32]  # for each label: its first z, y and x index, then its last
    light: NDArray[np.float64]  # for each label and channel: the sum and the maximum. Label movies have no channels
    # These two are empty if there was no image.
    brightness: NDArray[np.float32]  # for each label, with a typical nucleus at 1
    thumbnail: NDArray[np.uint8]  # Z, Y, X
    facts: dict[str, Any]  # plain data: the thumbnail's place, and what was chosen and measured
    # A packed bit for each voxel of the thumbnail, set where the input is all zero; empty if it is nowhere.
    zeros: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))

    def positions(self, voxel_size: tuple[float, ...]) -> NDArray[np.float64]:
        return self.sums[:, 1:] / self.sums[:, :1] * voxel_size

    def volumes(self, voxel_size: tuple[float, ...]) -> NDArray[np.float64]:
        return self.sums[:, 0] * np.prod(voxel_size, dtype=np.float64)


@dataclass(frozen=True)
class FrameRecords:
    """A frame is done when its record exists, which is written after its labels."""

    folder: Path

    def _path(self, t: int) -> Path:
        return self.folder / f"{t:06}.npz"

    def has(self, t: int) -> bool:
        return self._path(t).exists()

    def frames(self) -> set[int]:
        return {int(path.stem) for path in self.folder.glob("[0-9]*.npz")}

    def remove(self, t: int) -> None:
        self._path(t).unlink(missing_ok=True)

    def has_zeros(self, t: int) -> bool:
        with np.load(self._path(t)) as file:
            return bool(file["zeros"].size)

    def write(self, t: int, record: FrameRecord) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(t), durable=True) as partial:
            np.savez(partial, allow_pickle=False, **vars(record) | {"facts": json.dumps(record.facts)})

    def read(self, t: int) -> FrameRecord:
        with np.load(self._path(t)) as file:
            return FrameRecord(**dict(file) | {"facts": json.loads(file["facts"].item())})

    def count(self, t: int) -> int:
        with np.load(self._path(t)) as file:
            return len(file["sums"])

    def facts(self, t: int) -> dict[str, Any]:
        with np.load(self._path(t)) as file:
            return dict(json.loads(file["facts"].item()))
