"""The columns of cells.parquet that come from a cell's voxels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.store.cells import PLACE, Columns
from bigcell.store.geometry import Geometry

_BOX = [f"{axis}_{end}" for end in ("min", "max") for axis in PLACE]


@dataclass(frozen=True)
class Ruler:
    geometry: Geometry
    region: NDArray[np.int64]  # (2, 3) first and last voxel of what was segmented

    def columns(self, t: int, sums: NDArray[Any], bounds: NDArray[Any], light: NDArray[Any]) -> Columns:
        """From arrays like those of a `FrameRecord`."""
        geometry, count, ends = self.geometry, sums[:, 0], bounds.reshape(-1, 2, 3)
        centres = geometry.to_positions(t, sums[:, 1:] / sums[:, :1])
        box = dict(zip(_BOX, geometry.to_positions(t, ends).reshape(-1, 6).T.copy(), strict=True))
        flat = self.region[0, 0] == self.region[1, 0]
        columns = {
            **dict(zip(PLACE, centres.T.copy(), strict=True)),
            "volume": count * np.prod(geometry.voxel_size),
            **{name: box[name] for axis in PLACE for name in (f"{axis}_min", f"{axis}_max")},
            "on_border": (ends == self.region)[..., int(flat) :].any(axis=(1, 2)),
        }
        for c in range(light.shape[1]):
            total, highest = light[:, c].T.astype(np.float64, order="C")
            columns |= {f"mean_c{c}": total / count, f"max_c{c}": highest, f"sum_c{c}": total}
        return columns

    def bounds(self, t: int, rows: Columns) -> NDArray[np.int64]:
        """The `bounds` that these rows were made from."""
        ends = np.column_stack([rows[name] for name in _BOX]).reshape(-1, 2, 3)
        return np.rint(self.geometry.to_voxels(t, ends)).astype(np.int64).reshape(-1, 6)


def light_of(rows: Columns) -> NDArray[np.float64]:
    """The `light` that these rows were made from."""
    channels = sum(name.startswith("sum_c") for name in rows)
    values = [rows[f"{kind}_c{c}"] for c in range(channels) for kind in ("sum", "max")]
    return np.array(values, np.float64).T.reshape(len(rows["id"]), channels, 2)
