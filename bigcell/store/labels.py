"""Label movies as OME-Zarr 0.5, sharded, with a pyramid."""

import errno
import math
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorstore
import zarr
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec

from bigcell.blocks.grid import fit_block
from bigcell.store.folder import remove

CHUNK = (32, 256, 256)
# A shard is one file, and one task writes it whole. Its chunks are small, so that one cell is quick to read.
SHARD_VOXELS, _SHARD_DEPTH = 2**24, 64
_LABEL_CHUNK, _FLAT_LABEL_CHUNK = (16, 128, 128), (1, 512, 512)
_COARSEST = 256  # pixels across the last level, at most
# No two tasks share a shard, so files need no locks, which some cluster file systems lack.
_CONTEXT = {"file_io_locking": {"mode": "none"}}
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
    """`levels` tell the layout. Voxels go through tensorstore, which codes shards at a fraction of zarr's cost."""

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

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.levels)

    @cached_property
    def _stores(self) -> list[Any]:
        specs = (
            {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(self.path / str(level))}, "context": _CONTEXT}
            for level in range(len(self.levels))
        )
        return [tensorstore.open(spec).result() for spec in specs]

    def shard(self, level: int) -> tuple[int, ...]:
        """Z, Y, X."""
        return tuple(self.levels[level].shards or ())[1:]

    def stride_to(self, level: int) -> tuple[int, ...]:
        """From the level before."""
        return 1 if self.levels[level].shape[1] == self.levels[level - 1].shape[1] else 2, 2, 2

    def read(self, t: int, box: tuple[slice, ...] = (slice(None),) * 3, level: int = 0) -> NDArray[np.uint32]:
        """A box of one frame. As in NumPy, it may reach past the end."""
        inside = (slice(*part.indices(n)) for part, n in zip(box, self.levels[level].shape[1:], strict=True))
        return np.asarray(self._stores[level][t, *inside].read().result())

    def write_shard(self, t: int, level: int, index: tuple[int, ...], labels: NDArray[np.uint32]) -> None:
        """Replaces the shard, whatever state its file was in."""
        self._frame_folder(t, level).joinpath(*map(str, index)).unlink(missing_ok=True)
        box = (slice(i * s, i * s + n) for i, s, n in zip(index, self.shard(level), labels.shape, strict=True))
        with _system_errors(self.path), tensorstore.Transaction() as transaction:
            part = self._stores[level].with_transaction(transaction)[t, *box]
            part.write(labels, can_reference_source_data_indefinitely=True).result()

    def set_voxels(self, t: int, voxels: NDArray[np.int64], values: NDArray[Any]) -> None:
        """Change (n, 3) voxels of level 0, and what the other levels hold of them. Each shard changes at once."""
        with _editing, _system_errors(self.path), tensorstore.Transaction() as transaction:
            for level, store in enumerate(self._stores):
                if level:
                    sampled = (voxels % self.stride_to(level) == 0).all(axis=1)
                    voxels, values = voxels[sampled] // self.stride_to(level), values[sampled]
                if len(voxels):
                    store.with_transaction(transaction)[t].vindex[*voxels.T].write(values.astype(np.uint32)).result()

    def frames(self) -> set[int]:
        """Those of which anything is stored."""
        return {int(path.name) for path in self.path.glob("*/c/[0-9]*")}

    def clear_frame(self, t: int) -> None:
        remove(*(self._frame_folder(t, level) for level in range(len(self.levels))))

    def sweep_frame(self, t: int) -> None:
        """Remove what killed writers left half done."""
        for level in range(len(self.levels)):
            remove(*self._frame_folder(t, level).rglob("*.__lock"))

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


@contextmanager
def _system_errors(path: Path) -> Iterator[None]:
    """tensorstore reports a full disk as a ValueError."""
    try:
        yield
    except ValueError as error:
        if found := re.search(r"OS error (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
        raise OSError(errno.EIO, str(error), str(path)) from error
