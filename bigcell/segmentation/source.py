"""The voxels that are segmented: a region of the movie, cleaned up and masked if the user asked for that."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, box_shape, corner, expand, relative, shift
from bigcell.errors import InputError
from bigcell.movie.interpret import interpret
from bigcell.movie.movie import Movie
from bigcell.movie.sources import read_source
from bigcell.settings import Settings, Span

_WIDEST_MEDIAN = 15


@dataclass(frozen=True)
class Source:
    """Boxes count from the corner of `roi`."""

    movie: Movie
    roi: Box
    mask: Movie | None = None
    median: int | None = None
    background: float | None = None

    @classmethod
    def of(cls, movie: Movie, settings: Settings) -> Self:
        spans = settings.roi or ((None, None),) * 3
        roi = tuple(within(span, n, "--roi", axis) for span, n, axis in zip(spans, movie.shape[1:], "ZYX", strict=True))
        if (settings.median or 0) > _WIDEST_MEDIAN:
            raise InputError(
                f"--median {settings.median} would erase nuclei. Give {_WIDEST_MEDIAN} or less; 3 is usual."
            )
        if settings.background and not 4 <= settings.background / movie.voxel_size[2] <= 2000:
            raise InputError(
                f"--background {settings.background:g} is not between 4 and 2000 pixels. Give about three nucleus "
                f"diameters, in {movie.unit}."
            )
        mask = None if settings.mask is None else _open_mask(settings.mask, movie)
        return cls(movie, roi, mask, settings.median, settings.background)

    @property
    def shape(self) -> Index:
        return box_shape(self.roi)

    @property
    def on_disk(self) -> bool:
        """Whether workers elsewhere can read it for themselves."""
        return all(movie.on_disk for movie in (self.movie, self.mask) if movie)

    def raw(self, t: int, box: Box, channel: int | None = None) -> NDArray[Any]:
        """As stored. By default, the channel with the nuclei."""
        return self.movie.read(t, shift(box, corner(self.roi)), channel)

    def channels(self, t: int, box: Box) -> "Channels":
        return Channels((c, np.ascontiguousarray(self.raw(t, box, c))) for c in range(len(self.movie.channels)))

    def read(self, t: int, box: Box, raw: NDArray[Any] | None = None) -> NDArray[Any]:
        """`raw` spares a second reading, if the caller has it."""
        if self.median or self.background:
            voxels = self._cleaned(t, shift(box, corner(self.roi)))
        else:
            voxels = self.raw(t, box) if raw is None else raw
        # Zeros are what fused views are padded with, so they count for nothing in the survey.
        return voxels if self.mask is None else np.where(self.allowed(t, box), voxels, voxels.dtype.type(0))

    def allowed(self, t: int, box: Box) -> NDArray[np.bool_]:
        assert self.mask is not None
        planes, *area = shift(box, corner(self.roi))
        frames, depth = self.mask.shape[:2]
        return self.mask.read(t if frames > 1 else 0, (planes if depth > 1 else slice(0, 1), *area)) != 0

    def _cleaned(self, t: int, box: Box) -> NDArray[Any]:
        import dask.array as da
        from dask_image import ndfilters

        median = self.median or 1
        opening = [2 * round((self.background or 0) / size / 2) + 1 for size in self.movie.voxel_size[1:]]
        window = expand(box, (0, *(median + n for n in opening)), self.movie.shape[1:])
        voxels = np.nan_to_num(self.movie.read(t, window).astype(np.float32), posinf=0, neginf=0)
        image = da.from_array(voxels, chunks=(8, -1, -1), name=False)

        def size(*widths: int) -> tuple[int, ...]:
            return 1, *map(min, widths, image.shape[1:])

        if self.median:
            image = ndfilters.median_filter(image, size(median, median))
        if self.background:
            image = image - ndfilters.maximum_filter(ndfilters.minimum_filter(image, size(*opening)), size(*opening))
        return np.asarray(image[relative(box, window)].compute(scheduler="sync"))


class Channels:
    """The number and the voxels of one channel after another, and a checksum of them all."""

    def __init__(self, channels: Iterator[tuple[int, NDArray[Any]]]) -> None:
        self._channels, self._digest = channels, xxhash.xxh3_64()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[int, NDArray[Any]]:
        channel, voxels = next(self._channels)
        self._digest.update(voxels.data)
        return channel, voxels

    def checksum(self) -> NDArray[np.uint8]:
        """Reads those that are left."""
        deque(self, maxlen=0)
        return np.frombuffer(self._digest.digest(), np.uint8)


def within(span: Span, length: int, option: str, axis: str) -> slice:
    start, stop = span[0] or 0, min(span[1] or length, length)
    if start >= stop:
        raise InputError(f"{option} starts at {start} along {axis}, where the movie has 0 to {length - 1}. Lower it.")
    return slice(start, stop)


def _open_mask(source: Any, movie: Movie) -> Movie:
    name, stored = read_source(source)
    frames, depth, *area = movie.shape
    layouts = {(*area,): "YX", (frames, *area): "TYX", (depth, *area): "ZYX", movie.shape: "TZYX"}
    squeezed = {
        tuple(n for n in shape if n > 1): "".join(a for a, n in zip(axes, shape, strict=True) if n > 1)
        for shape, axes in layouts.items()
    }
    axes = squeezed.get(tuple(n for n in stored.array.shape if n > 1))
    if axes is None:
        raise InputError(
            f"The mask {name} has the shape {tuple(stored.array.shape)}. Give --mask one plane {(*area,)}, one frame "
            f"{movie.shape[1:]}, or the whole movie {movie.shape}."
        )
    mask = interpret(name, stored, Settings(axes=axes), in_memory=False, needs_z_step=False)
    if "T" in axes and mask.shape[0] < frames:
        raise InputError(f"The last frame of the mask {name} is still being written. Wait for it.")
    return mask
