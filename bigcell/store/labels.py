"""Label movies as OME-Zarr 0.5, sharded, with a pyramid."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec

from bigcell.blocks.grid import BlockGrid, Index, box_shape, fit_block, intersect, relative, whole
from bigcell.store.folder import remove
from bigcell.store.shards import Shard

CHUNK = (32, 256, 256)
# A shard is one file, and one task writes it whole. Its chunks are small, so that one cell is quick to read.
SHARD_VOXELS, _SHARD_DEPTH = 2**24, 64
_LABEL_CHUNK, _FLAT_LABEL_CHUNK = (16, 128, 128), (1, 512, 512)
_COARSEST = 256  # pixels across the last level, at most
_editing = threading.Lock()


def create_multiscale(
    path: Path,
    shape: tuple[int, ...],
    voxel_size: tuple[float, ...],
    calibrated: bool,
    dtype: type,
    chunk: tuple[int, ...],
    strides: list[tuple[int, ...]],
    extra: dict[str, Any],
    sharded: bool = False,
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
        chunks = list(map(min, chunk, lengths))
        levels.append(
            group.create_array(
                str(level),
                shape=(shape[0], *lengths),
                chunks=(1, *chunks),
                shards=(1, *shard_shape(lengths, chunk)) if sharded else None,
                dtype=np.dtype(dtype),
                compressors=ZstdCodec(level=1),
                dimension_names=list("tzyx"),
                # Spares zarr a pass over each chunk to see whether it is empty.
                config={"write_empty_chunks": True},
            )
        )
    return levels


def shard_shape(shape: Sequence[int], chunk: Sequence[int] = ()) -> tuple[int, ...]:
    """For a level of this Z, Y, X shape. Even unless it spans an axis, so that it halves exactly."""
    chunk = list(map(min, chunk or _label_chunk(shape[0]), shape))
    return fit_block(tuple(shape), chunk, SHARD_VOXELS, math.isqrt(SHARD_VOXELS // min(shape[0], _SHARD_DEPTH)))


def _label_chunk(depth: int) -> tuple[int, ...]:
    return _FLAT_LABEL_CHUNK if depth == 1 else _LABEL_CHUNK


@dataclass(frozen=True)
class LabelStore:
    """`levels` tell the layout. Voxels are read and written a shard at a time."""

    path: Path
    levels: list[zarr.Array]

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], voxel_size: tuple[float, ...], calibrated: bool) -> Self:
        strides: list[tuple[int, ...]] = [(1, 1, 1)]
        while len(strides) < 2 or max(shape[2:]) > _COARSEST * strides[-1][1]:
            z, y, x = strides[-1]
            # Planes are dropped only once they lie closer than the pixels.
            thin = z * voxel_size[0] < 1.5 * y * voxel_size[1] and shape[1] > z
            strides.append((z * (2 if thin else 1), 2 * y, 2 * x))
        extra: dict[str, Any] = {"image-label": {}}
        chunk = _label_chunk(shape[1])
        return cls(path, create_multiscale(path, shape, voxel_size, calibrated, np.uint32, chunk, strides, extra, True))

    @classmethod
    def open(cls, path: Path) -> Self:
        names = sorted(int(name) for name in zarr.open_group(path, mode="r").array_keys())
        return cls(path, [zarr.open_array(path / str(name), mode="r") for name in names])

    @cached_property
    def _grids(self) -> list[tuple[BlockGrid, BlockGrid]]:
        """For each level, its shards, and the chunks of one."""
        shards = [BlockGrid(array.shape[1:], tuple(array.shards or ())[1:]) for array in self.levels]
        return [
            (grid, BlockGrid(grid.block, array.chunks[1:])) for grid, array in zip(shards, self.levels, strict=True)
        ]

    def _shard(self, t: int, level: int, index: Index) -> Shard:
        return Shard(self._frame_folder(t, level).joinpath(*map(str, index)), self._grids[level][1])

    def shard(self, level: int) -> tuple[int, ...]:
        """Z, Y, X."""
        return self._grids[level][0].block

    def stride_to(self, level: int) -> tuple[int, ...]:
        """From the level before."""
        return 1 if self.levels[level].shape[1] == self.levels[level - 1].shape[1] else 2, 2, 2

    def read(self, t: int, box: tuple[slice, ...] = (slice(None),) * 3, level: int = 0) -> NDArray[np.uint32]:
        """A box of one frame. As in NumPy, it may reach past the end."""
        shards, chunks = self._grids[level]
        box = tuple(slice(*part.indices(n)[:2]) for part, n in zip(box, shards.shape, strict=True))
        labels = np.zeros(box_shape(box), np.uint32)
        for index in shards.indices(box) if labels.size else ():
            shard, local = self._shard(t, level, index), relative(box, shards.box(index))
            for chunk, encoded in shard.read(chunks.indices(intersect(local, whole(chunks.shape)))).items():
                overlap = intersect(local, chunks.box(chunk))
                labels[relative(overlap, local)] = shard.decode(encoded)[relative(overlap, chunks.box(chunk))]
        return labels

    def write_shard(self, t: int, level: int, index: Index, labels: NDArray[np.uint32]) -> None:
        """Replaces the shard, whatever state its file was in."""
        shard = self._shard(t, level, index)
        parts = {chunk: labels[shard.chunks.box(chunk)] for chunk in shard.chunks.indices(whole(labels.shape))}
        if encoded := {chunk: shard.encode(part) for chunk, part in parts.items() if part.max()}:
            shard.write(encoded)
        else:
            shard.path.unlink(missing_ok=True)

    def set_voxels(self, t: int, voxels: NDArray[np.int64], values: NDArray[Any]) -> None:
        """Change (n, 3) voxels of level 0, and what the other levels hold of them. Each shard changes at once."""
        for level, (shards, chunks) in enumerate(self._grids):
            if level:
                sampled = (voxels % self.stride_to(level) == 0).all(axis=1)
                voxels, values = voxels[sampled] // self.stride_to(level), values[sampled]
            for index, rows in shards.group(voxels).items():
                shard, local = self._shard(t, level, index), voxels[rows] % shards.block
                with _editing:
                    encoded = shard.read(chunks.indices())
                    for chunk, inside in chunks.group(local).items():
                        labels = shard.decode(encoded.get(chunk))
                        labels[*(local[inside] % chunks.block).T] = values[rows[inside]]
                        encoded[chunk] = shard.encode(labels)
                    shard.write(encoded)

    def frames(self) -> set[int]:
        """Those of which anything is stored."""
        return {int(path.name) for path in self.path.glob("*/c/[0-9]*")}

    def clear_frame(self, t: int) -> None:
        remove(*(self._frame_folder(t, level) for level in range(len(self.levels))))

    def sweep_frame(self, t: int) -> None:
        """Remove what killed writers left half done."""
        for level in range(len(self.levels)):
            remove(*self._frame_folder(t, level).rglob(".*.partial"))

    def follow(self, frames: int, origin: Sequence[float], time_step: float | None) -> Self:
        """Take on a movie's length and its place in space and time, which change no voxel."""
        for level in range(len(self.levels)):
            array = zarr.open_array(self.path / str(level), mode="r+")
            if array.shape[0] != frames:
                zarr.core.sync.sync(array.async_array.resize((frames, *array.shape[1:]), delete_outside_chunks=False))
        group = zarr.open_group(self.path, mode="r+")
        ome: Any = group.attrs["ome"]
        multiscale = ome["multiscales"][0]
        multiscale["axes"][0] = {"name": "t", "type": "time", **({"unit": "second"} if time_step else {})}
        moved = [{"type": "translation", "translation": [0.0, *origin]}] if any(origin) else []
        for dataset in multiscale["datasets"]:
            scale = dataset["coordinateTransformations"][0]
            scale["scale"][0] = time_step or 1.0
            dataset["coordinateTransformations"] = [scale, *moved]
        group.attrs["ome"] = ome
        return self.open(self.path)

    def _frame_folder(self, t: int, level: int) -> Path:
        return self.path / str(level) / "c" / str(t)
