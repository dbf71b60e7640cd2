"""Arrays that are read a box at a time. Those in files hold nothing open, so they can be sent to workers."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.locations import Location, file_stamp

Box = tuple[slice, ...]  # for every axis, with both ends given and inside the array
Index = tuple[int, ...]

MOST_CHANNELS = 4  # an undeclared axis this short is as likely to hold channels as planes or pixels


@dataclass
class LazyArray(ABC):
    location: Location | None  # None for an array in memory
    shape: Index
    dtype: np.dtype[Any]
    chunks: Index  # the smallest piece that can be decoded
    # What is missing or cut short, by its index along the leading axes, with the message that says so.
    faults: dict[Index, str] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def read(self, box: Box) -> NDArray[Any]: ...

    def stamps(self, box: Box, most: int | None = None) -> Iterable[str]:
        """Texts that change whenever the voxels in `box` may have. `most` bounds the work, and the promise with it."""
        assert self.location is not None
        return [file_stamp(self.location)]

    def holder(self, voxel: Index) -> str:
        """The file or chunk that holds a voxel, for messages."""
        return str(self.location)

    def stored_pieces(self, box: Box) -> list[Box] | None:
        """The parts of `box` that have a file, the largest file first. None unless what is empty has no file."""
        return None

    @property
    def paths(self) -> list[Path]:
        return [self.location] if isinstance(self.location, Path) else []

    def finished_frames(self, time: int | None) -> int | None:
        """How many along the axis `time` are whole, if the rest are still being written. Other faults are errors."""
        if not self.faults:
            return None
        leading = self.shape[: len(next(iter(self.faults)))]
        if time is None or time >= len(leading):
            raise InputError(self.faults[min(self.faults)])
        counts, finished = Counter(index[time] for index in self.faults), leading[time]
        while counts[finished - 1] == math.prod(leading) // leading[time]:
            finished -= 1
        finished -= finished - 1 in counts
        if not finished or min(counts) < finished:
            raise InputError(self.faults[min(self.faults, key=lambda index: index[time])])
        return finished


def extent(box: Box) -> Index:
    return tuple(part.stop - part.start for part in box)


def piece_ranges(box: Box, piece: Index) -> list[range]:
    """Along each axis, the numbers of the pieces that `box` touches."""
    return [range(part.start // n, -(-part.stop // n)) for part, n in zip(box, piece, strict=True)]


def piece_box(index: Index, piece: Index, within: Box) -> Box:
    return tuple(
        slice(max(i * n, part.start), min((i + 1) * n, part.stop))
        for i, n, part in zip(index, piece, within, strict=True)
    )


def assemble(box: Box, piece: Index, dtype: np.dtype[Any], decode: Callable[[Index], Any]) -> NDArray[Any]:
    """A box out of the pieces that `decode` gives by number. It may give None for zeros, and cut those at an edge."""
    voxels = np.zeros(extent(box), dtype.newbyteorder("="))
    overlaps = []
    for numbers, n, part in zip(piece_ranges(box, piece), piece, box, strict=True):
        ends = [(i, max(i * n, part.start), min((i + 1) * n, part.stop)) for i in numbers]
        overlaps.append([(i, slice(a - i * n, b - i * n), slice(a - part.start, b - part.start)) for i, a, b in ends])
    for overlap in product(*overlaps):
        index, inside, place = zip(*overlap, strict=True)
        if (decoded := decode(index)) is not None:
            voxels[place] = decoded[inside]
    return voxels


def unshuffle(data: Any, size: int) -> NDArray[np.uint8]:
    """The bytes of values of this size, from all their first bytes, then all their second ones and so on."""
    return np.stack(list(np.frombuffer(data, np.uint8).reshape(size, -1)), axis=1)


@dataclass
class MemoryArray(LazyArray):
    """A NumPy or Dask array, or anything else that can be sliced."""

    source: Any

    def read(self, box: Box) -> NDArray[Any]:
        return np.asarray(self.source[box])

    def stamps(self, box: Box, most: int | None = None) -> Iterator[str]:
        from dask.base import is_dask_collection, tokenize

        if is_dask_collection(self.source):
            yield f"{tokenize(self.source)} {box}"
            return
        slab = tuple(max(n, 2048 if axis >= len(box) - 2 else 1) for axis, n in enumerate(self.chunks))
        for index in islice(product(*piece_ranges(box, slab)), most):
            yield hashlib.sha256(np.ascontiguousarray(self.read(piece_box(index, slab, box))).data).hexdigest()

    def holder(self, voxel: Index) -> str:
        return f"the part at {voxel}"


@dataclass
class RawArray(LazyArray):
    """Voxels in one uncompressed run of a file. Its piece is a row."""

    location: Location
    offset: int

    @classmethod
    def at(cls, location: Location, shape: Index, dtype: np.dtype[Any], offset: int) -> "RawArray":
        row = 2 if len(shape) > 2 and shape[-1] <= MOST_CHANNELS else 1
        return cls(location, shape, dtype, (1,) * (len(shape) - row) + shape[-row:], offset)

    def read(self, box: Box) -> NDArray[Any]:
        rows = max((axis for axis, n in enumerate(self.shape) if self.chunks[axis] < n), default=0)
        voxels = np.empty(extent(box), self.dtype)
        run = np.empty((voxels.shape[rows], *self.shape[rows + 1 :]), self.dtype)
        strides = [math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(rows + 1)]
        with self.location.open("rb") as file:
            for index in np.ndindex(voxels.shape[:rows]):
                file.seek(
                    self.offset + sum((p.start + i) * n for p, i, n in zip(box, (*index, 0), strides, strict=False))
                )
                target: Any = voxels[index] if voxels.shape[rows:] == run.shape else run
                if file.readinto(target.reshape(-1).view(np.uint8)) < run.nbytes:
                    raise EOFError("the file is cut short")
                if target is run:
                    voxels[index] = run[:, *box[rows + 1 :]]
        return voxels


@dataclass
class Stack(LazyArray):
    """Like arrays, one at each index of some leading axes."""

    leading: int
    part: Callable[[Index], LazyArray | None]  # quick and picklable; None stands for zeros

    @classmethod
    def of(cls, counts: Sequence[int], like: LazyArray, part: Any, faults: dict[Index, str]) -> "Stack":
        shape, chunks = (*counts, *like.shape), (1,) * len(counts) + like.chunks
        return cls(like.location, shape, like.dtype, chunks, len(counts), part, faults=faults)

    def _parts(self, box: Box) -> Iterator[LazyArray | None]:
        return map(self.part, product(*(range(part.start, part.stop) for part in box[: self.leading])))

    def read(self, box: Box) -> NDArray[Any]:
        inner = box[self.leading :]
        parts = [part.read(inner) if part else np.zeros(extent(inner), self.dtype) for part in self._parts(box)]
        return (np.stack(parts) if len(parts) > 1 else parts[0]).reshape(extent(box))

    def stamps(self, box: Box, most: int | None = None) -> Iterator[str]:
        for part in islice(self._parts(box), most):
            yield from part.stamps(box[self.leading :], most) if part else ["blank"]

    def holder(self, voxel: Index) -> str:
        part = self.part(voxel[: self.leading])
        return part.holder(voxel[self.leading :]) if part else str(self.location)


@dataclass
class Section(LazyArray):
    """One index of an axis, which stays as an axis of length 1."""

    whole: LazyArray
    axis: int
    index: int

    @classmethod
    def of(cls, whole: LazyArray, axis: int, index: int) -> "Section":
        shape = _with(whole.shape, axis, 1)
        faults = {_with(at, axis, 0): message for at, message in whole.faults.items() if at[axis] == index}
        return cls(whole.location, shape, whole.dtype, whole.chunks, whole, axis, index, faults=faults)

    def read(self, box: Box) -> NDArray[Any]:
        return self.whole.read(_with(box, self.axis, slice(self.index, self.index + 1)))

    def stamps(self, box: Box, most: int | None = None) -> Iterable[str]:
        return self.whole.stamps(_with(box, self.axis, slice(self.index, self.index + 1)), most)

    def holder(self, voxel: Index) -> str:
        return self.whole.holder(_with(voxel, self.axis, self.index))


def _with(values: tuple[Any, ...], axis: int, value: Any) -> tuple[Any, ...]:
    return *values[:axis], value, *values[axis + 1 :]
