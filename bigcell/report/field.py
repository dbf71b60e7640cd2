"""The stretch of space and time that a result covers, and its units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bigcell.report.stream import Cells
from bigcell.store.batches import value_range
from bigcell.store.folder import Folder
from bigcell.store.geometry import Geometry


@dataclass(frozen=True)
class Field:
    frames: range
    geometry: Geometry
    corners: NDArray[np.float64]  # the lowest and the highest z, y and x, from a frame's origin
    flat: bool
    unit: str
    has_labels: bool

    @classmethod
    def of(cls, folder: Folder, run: dict[str, Any]) -> Self:
        """A table of points covers the box around them."""
        geometry, unit = Geometry.of(run), "µm" if run["input"]["calibrated"] else "pixels"
        if "shape" in run["input"]:
            roi = np.array(run["stages"]["segment"]["depends_on"]["roi"]).T
            corners = (roi - 0.5) * geometry.voxel_size
            return cls(range(*run["frames"]), geometry, corners, run["input"]["shape"][1] == 1, unit, True)
        first, last = value_range(folder.cells_path, "t")
        corners = np.array([value_range(folder.cells_path, axis) for axis in "zyx"], np.float64).T
        return cls(range(first, last + 1), geometry, corners, bool(corners[0, 0] == corners[1, 0]), unit, False)

    @property
    def extent(self) -> NDArray[np.float64]:
        return self.corners[1] - self.corners[0]

    def sizes(self, volumes: NDArray[np.float64]) -> NDArray[np.float64]:
        """Volumes, or areas in 2D. NaN for points without a radius."""
        return volumes / (self.geometry.voxel_size[0] if self.flat else 1)

    def diameters(self, sizes: Any) -> Any:
        return 2 * (np.sqrt(sizes / np.pi) if self.flat else np.cbrt(0.75 * sizes / np.pi))

    def inside(self, t: int, cells: Cells) -> NDArray[np.bool_]:
        """Which cells are too far from the sides to have crossed them."""
        margins = np.fmin(self.diameters(self.sizes(cells["volume"]))[:, None], 0.1 * self.extent)
        points = cells["point"] - self.geometry.origin(t)
        clear = (points >= self.corners[0] + margins) & (points <= self.corners[1] - margins)
        return clear[:, self.flat :].all(axis=1) & ~cells["on_border"]
