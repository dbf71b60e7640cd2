"""A lazy T, Z, Y, X movie."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bigcell.errors import BigcellError, InputError
from bigcell.movie.stored import Stored

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True)
class Movie:
    """Made by `open_movie`. A single volume has T = 1, and a 2D movie Z = 1."""

    name: str
    stored: Stored
    axes: str  # of the stored array
    channel: int
    voxel_size: tuple[float, float, float]  # Z, Y, X
    calibrated: bool  # if not, the voxel size is 1 and lengths are in pixels
    axes_source: str
    voxel_size_source: str
    origins: tuple[tuple[float, ...], ...] = ((0.0, 0.0, 0.0),)  # of voxel 0, 0, 0: one for all frames, or one each
    time_step: float | None = None  # seconds
    position: str | None = None  # the series, well or view that was picked

    def _along(self, values: tuple[int, ...], axes: str) -> tuple[int, ...]:
        return tuple(int(values[self.axes.index(axis)]) if axis in self.axes else 1 for axis in axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._along(self.stored.array.shape, "TZYX")

    @property
    def chunks(self) -> tuple[int, ...]:
        """The smallest Z, Y, X piece that the source can decode."""
        return self._along(self.stored.chunks, "ZYX")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.stored.array.dtype).newbyteorder("=")

    @property
    def channels(self) -> list[str]:
        """The name of each, which may be empty."""
        count = self._along(self.stored.array.shape, "C")[0]
        return self.stored.channels if len(self.stored.channels) == count else [""] * count

    @property
    def on_disk(self) -> bool:
        """Whether another process can read it for itself."""
        return bool(self.stored.paths)

    def frame_stamp(self, t: int) -> str:
        """Changes whenever frame `t` may have."""
        return self.fingerprint()

    @property
    def unit(self) -> str:
        return "µm" if self.calibrated else "pixels"

    def read(self, t: int, box: tuple[slice, ...] = (slice(None),) * 3, channel: int | None = None) -> NDArray[Any]:
        """A Z, Y, X box of one frame, from the channel with the nuclei unless another is given."""
        channel = self.channel if channel is None else channel
        wanted: dict[str, int | slice] = {"T": t, "C": channel, **dict(zip("ZYX", box, strict=True))}
        try:
            voxels = np.asarray(self.stored.array[tuple(wanted.get(axis, 0) for axis in self.axes)], self.dtype)
        except (BigcellError, MemoryError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise InputError(
                f"Frame {t} of {self.name} cannot be read ({error!r}). Restore it, or leave it out with --frames."
            ) from error
        present = [axis for axis in self.axes if axis in "ZYX"]
        voxels = voxels.transpose([present.index(axis) for axis in "ZYX" if axis in present])
        return voxels if "Z" in present else voxels[None]

    def to_dask(self) -> "da.Array":
        import dask.array as da

        def block(block_info: Any) -> NDArray[Any]:
            (t, _), *box = block_info[None]["array-location"]
            return self.read(t, tuple(slice(*ends) for ends in box))[None]

        chunks = da.core.normalize_chunks(
            (1, "auto", "auto", "auto"), self.shape, dtype=self.dtype, previous_chunks=(1, *self.chunks)
        )
        return da.map_blocks(block, chunks=chunks, dtype=self.dtype, meta=np.empty((0,) * 4, self.dtype))

    def describe(self) -> list[str]:
        """What was understood, and from where."""
        voxel_size = " x ".join(f"{n:.4g}" for n in self.voxel_size)
        lines = [
            f"movie       {self.name} ({self.stored.kind})",
            f"axes        {self.axes}, from {self.axes_source}",
            f"shape       {' x '.join(map(str, self.shape))} (T, Z, Y, X), {self.dtype}",
            f"voxel size  {voxel_size} {self.unit} (Z, Y, X), {self.voxel_size_source}",
        ]
        if "C" in self.axes:
            lines.append(f"channel     {self.channel}")
        return lines + [f"note        {remark}" for remark in self.stored.remarks]

    def fingerprint(self) -> str:
        """Changes when the voxels do: the sizes and times of files, or the content of an array in memory."""
        if not self.stored.paths:
            from dask.base import tokenize

            return str(tokenize(self.stored.array))
        digest = hashlib.sha256()
        for root in self.stored.paths:
            inside = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
            for path in sorted(inside) or [root]:
                status = path.stat()
                digest.update(os.fsencode(f"{path.relative_to(root.parent)} {status.st_size} {status.st_mtime_ns}\n"))
        return digest.hexdigest()
