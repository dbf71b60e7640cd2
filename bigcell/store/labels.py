"""Label movies as OME-Zarr 0.5, with a pyramid."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

CHUNK = (32, 256, 256)
_COARSEST = 256  # pixels across the last level, at most


def create_multiscale(
    path: Path,
    shape: tuple[int, ...],
    voxel_size: tuple[float, ...],
    calibrated: bool,
    dtype: type,
    chunk: tuple[int, ...],
    strides: list[tuple[int, ...]],
    extra: dict[str, Any],
) -> list[zarr.Array]:
    """An empty T, Z, Y, X image. Each level holds every so many voxels of the first, as `strides` says."""
    unit = {"unit": "micrometer"} if calibrated else {}
    axes = [{"name": "t", "type": "time"}, *({"name": name, "type": "space", **unit} for name in "zyx")]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [{"type": "scale", "scale": [1.0, *scale.tolist()]}],
        }
        for level, scale in enumerate(np.multiply(strides, voxel_size))
    ]
    multiscale = {"name": path.name.partition(".")[0], "axes": axes, "datasets": datasets}
    ome = {"version": "0.5", "multiscales": [multiscale], **extra}
    group = zarr.create_group(path, zarr_format=3, overwrite=True, attributes={"ome": ome})
    levels = []
    for level, stride in enumerate(strides):
        lengths = [-(-n // s) for n, s in zip(shape[1:], stride, strict=True)]
        levels.append(
            group.create_array(
                str(level),
                shape=(shape[0], *lengths),
                chunks=(1, *map(min, chunk, lengths)),
                dtype=np.dtype(dtype),
                compressors=ZstdCodec(level=1),
                dimension_names=list("tzyx"),
                # Writers leave out empty chunks themselves, which spares zarr a pass over each.
                config={"write_empty_chunks": True},
            )
        )
    return levels


@dataclass(frozen=True)
class LabelStore:
    path: Path
    levels: list[zarr.Array]

    @classmethod
    def create(
        cls,
        path: Path,
        shape: tuple[int, ...],
        voxel_size: tuple[float, ...],
        calibrated: bool,
        chunk: tuple[int, ...],
    ) -> Self:
        strides: list[tuple[int, ...]] = [(1, 1, 1)]
        while len(strides) < 2 or max(shape[2:]) > _COARSEST * strides[-1][1]:
            z, y, x = strides[-1]
            # Planes are dropped only once they lie closer than the pixels.
            thin = z * voxel_size[0] < 1.5 * y * voxel_size[1] and shape[1] > z
            strides.append((z * (2 if thin else 1), 2 * y, 2 * x))
        extra: dict[str, Any] = {"image-label": {}}
        return cls(path, create_multiscale(path, shape, voxel_size, calibrated, np.uint32, chunk, strides, extra))

    @classmethod
    def open(cls, path: Path) -> Self:
        names = sorted(int(name) for name in zarr.open_group(path, mode="r").array_keys())
        config: Any = {"write_empty_chunks": True}
        return cls(path, [zarr.open_array(path / str(name), mode="r+").with_config(config) for name in names])

    def stride_to(self, level: int) -> tuple[int, ...]:
        """From the level before."""
        return 1 if self.levels[level].shape[1] == self.levels[level - 1].shape[1] else 2, 2, 2

    def clear_frame(self, t: int) -> None:
        for level in range(len(self.levels)):
            if (folder := self.path / str(level) / "c" / str(t)).exists():
                shutil.rmtree(folder)
