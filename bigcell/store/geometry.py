"""Between a result's voxel indices and its positions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Geometry:
    voxel_size: NDArray[np.float64]  # z, y, x
    origins: NDArray[np.float64]  # the position of voxel 0, 0, 0: a row for each frame, or one for all
    time_step: float | None  # seconds

    @classmethod
    def of(cls, run: dict[str, Any]) -> Self:
        """From run.json. A table of points has voxels of 1 at the origin."""
        source = run["input"]
        size, origins = source.get("voxel_size", [1, 1, 1]), source.get("origins", [[0, 0, 0]])
        return cls(np.array(size, np.float64), np.array(origins, np.float64), source.get("time_step"))

    def origin(self, t: ArrayLike) -> NDArray[np.float64]:
        return self.origins[np.minimum(t, len(self.origins) - 1)]

    def to_positions(self, t: ArrayLike, voxels: ArrayLike) -> NDArray[np.float64]:
        return np.multiply(voxels, self.voxel_size) + self.origin(t)

    def to_voxels(self, t: ArrayLike, positions: ArrayLike) -> NDArray[np.float64]:
        return np.subtract(positions, self.origin(t)) / self.voxel_size
