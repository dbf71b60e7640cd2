"""A lazy T, Z, Y, X movie."""

import time
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bigcell.errors import BigcellError, InputError
from bigcell.movie.arrays import Box, extent, piece_box, piece_ranges
from bigcell.movie.locations import cause, digest
from bigcell.movie.stored import Stored
from bigcell.progress import log

if TYPE_CHECKING:
    import dask.array as da

_PAUSES = (0.1, 0.3, 0.9)  # seconds before each further try of a read
_FINGERPRINT_FILES = 64


@dataclass(frozen=True)
class Movie:
    """Made by `open_movie`. A single volume has T = 1, and a 2D movie Z = 1."""

    name: str
    stored: Stored
    axes: str  # of the stored array
    frames: int  # those that are finished
    channel: int
    voxel_size: tuple[float, float, float]  # Z, Y, X
    calibrated: bool  # if not, the voxel size is 1 and lengths are in pixels
    axes_source: str
    voxel_size_source: str
    origins: tuple[tuple[float, ...], ...]  # of voxel 0, 0, 0: one for all frames, or one each

    @property
    def time_step(self) -> float | None:
        """In seconds."""
        return self.stored.time_step and round(self.stored.time_step, 9)

    @property
    def position(self) -> str | None:
        """The series, well or view that was picked, if there are several."""
        return self.stored.position

    def _along(self, values: tuple[int, ...], axes: str) -> tuple[int, ...]:
        return tuple(int(values[self.axes.index(axis)]) if axis in self.axes else 1 for axis in axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames, *self._along(self.stored.array.shape, "ZYX")

    @property
    def chunks(self) -> tuple[int, ...]:
        """The smallest Z, Y, X piece that the source can decode."""
        return self._along(self.stored.array.chunks, "ZYX")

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
        return self.stored.array.location is not None

    @property
    def unit(self) -> str:
        return "µm" if self.calibrated else "pixels"

    def read(self, t: int, box: tuple[slice, ...] = (slice(None),) * 3, channel: int | None = None) -> NDArray[Any]:
        """A Z, Y, X box of one frame, from the channel with the nuclei unless another is given."""
        t, channel = range(self.frames)[t], range(len(self.channels))[self.channel if channel is None else channel]
        spans = dict(zip("ZYX", (range(n)[part] for n, part in zip(self.shape[1:], box, strict=True)), strict=True))
        if not all(spans.values()):
            return np.empty([len(span) for span in spans.values()], self.dtype)
        spans |= {"T": range(t, t + 1), "C": range(channel, channel + 1)}
        stored = tuple(slice(span[0], span[-1] + 1) for span in (spans.get(axis, range(1)) for axis in self.axes))
        voxels = np.asarray(self._read_patiently(t, stored), self.dtype)
        order = sorted(range(len(stored)), key=lambda i: "ZYX".find(self.axes[i]))
        voxels = voxels.transpose(order).reshape(self._along(extent(stored), "ZYX"))
        return voxels[tuple(slice(None, None, part.step) for part in box)]

    def _read_patiently(self, t: int, box: Box) -> NDArray[Any]:
        """Networked disks and object stores fail now and then."""
        pauses = list(_PAUSES)
        while True:
            try:
                return self.stored.array.read(box)
            except (BigcellError, MemoryError):
                raise
            except Exception as error:  # each codec has errors of its own
                if not pauses:
                    raise InputError(
                        f"Frame {t} of {self.name} cannot be read from {self._culprit(box)} ({cause(error)}). "
                        "Restore it, or leave that frame out with --frames."
                    ) from error
                log.info("Reading frame %d of %s failed (%s); trying again", t, self.name, cause(error))
                time.sleep(pauses.pop(0))

    def _culprit(self, box: Box) -> str:
        """The first piece of `box` that fails by itself."""
        array = self.stored.array
        for index in product(*piece_ranges(box, array.chunks)):
            piece = piece_box(index, array.chunks, box)
            try:
                array.read(piece)
            except Exception:
                return array.holder(tuple(part.start for part in piece))
        return str(array.location or "the array")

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
        if self.position is not None:
            lines.append(f"position    {self.position}")
        if len(self.channels) > 1 or self.channels[0]:
            lines.append(f"channel     {self.channel} {self.channels[self.channel]}".rstrip())
        if np.any(self.origins):
            origin = ", ".join(f"{n:.6g}" for n in self.origins[0])
            lines.append(f"origin      {origin} {self.unit} (Z, Y, X)" + ", moving with time" * (len(self.origins) > 1))
        if self.time_step:
            lines.append(f"time step   {self.time_step:.6g} s")
        return lines + [f"note        {remark}" for remark in self._remarks()]

    def _remarks(self) -> list[str]:
        array, remarks = self.stored.array, list(self.stored.remarks)
        (listed,), (together,) = self._along(array.shape, "T"), self._along(array.chunks, "T")
        if listed > self.frames:
            later = (
                f"frames {self.frames} to {listed - 1} are" if listed > self.frames + 1 else f"frame {self.frames} is"
            )
            remarks.append(f"{later} still being written, or cut short, and left for the next run")
        if min(together, listed) > 1 and self.on_disk:
            remarks.append(f"each chunk spans {together} frames, so large frames are decoded that many times")
        return remarks

    def frame_stamp(self, t: int) -> str:
        """Changes whenever frame `t` may have, in any channel. It looks at that frame's files, and reads no voxels."""
        return self._stamp(t, None)

    def stamp(self) -> str:
        """Changes whenever any frame may have."""
        return digest(*map(self.frame_stamp, range(self.frames)))

    def fingerprint(self) -> str:
        """Tells this movie from others, quickly: by the first few files, so that it stays when it moves or grows."""
        return self._stamp(0, _FINGERPRINT_FILES)

    def _stamp(self, t: int, most: int | None) -> str:
        stamps = self.stored.array.stamps(self._all_at(T=t), most)
        return digest(self.shape[1:], self.dtype.name, self.position, *stamps)

    def stored_boxes(self, t: int) -> list[Box] | None:
        """The Z, Y, X boxes of a frame that have a chunk file, the largest first; None unless zarr or N5."""
        pieces = self.stored.array.stored_pieces(self._all_at(T=t, C=self.channel))
        named = (dict(zip(self.axes, piece, strict=True)) for piece in pieces or [])
        return None if pieces is None else [tuple(box.get(axis, slice(0, 1)) for axis in "ZYX") for box in named]

    def _all_at(self, **indices: int) -> Box:
        lengths = zip(self.axes, self.stored.array.shape, strict=True)
        return tuple(slice(indices[a], indices[a] + 1) if a in indices else slice(0, n) for a, n in lengths)
