"""The voxels of a TIFF file. Its list of pages is parsed once in a process; strips and tiles are then read directly."""

import math
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.arrays import Box, Index, LazyArray, RawArray, assemble, extent
from bigcell.movie.locations import Location, Remote, file_stamp

_DESCRIPTION_TAG = 270
_PARSING = threading.Lock()


@contextmanager
def open_tiff(location: Location) -> Iterator[tifffile.TiffFile]:
    with ExitStack() as stack:
        source = stack.enter_context(location.open("rb")) if isinstance(location, Remote) else location
        yield stack.enter_context(tifffile.TiffFile(source, name=location.name if source is not location else None))


def images_of(file: tifffile.TiffFile) -> list[Any]:
    """Its series, without thumbnails."""
    return [series for series in file.series if not series.keyframe.is_reduced] or list(file.series)


def index_series(location: Location, file: tifffile.TiffFile, series: Any) -> LazyArray:
    shape, dtype = tuple(series.shape), np.dtype(series.dtype).newbyteorder(file.byteorder)
    cut_short = InputError(f"{location} is cut short: some of its planes are missing. Copy or export it again.")
    offset = None if series.is_multifile else series.dataoffset
    if _declared_size(file, series) > series.size or (offset and offset + series.nbytes > file.filehandle.size):
        raise cut_short
    # Past 4 GB, ImageJ's pages cannot point to each other.
    if not (offset and file.is_imagej and file.filehandle.size >= 2**32) and not _chain_ends(file):
        raise cut_short
    if _lost_description(file):
        raise InputError(f"{location} is cut short: its metadata is missing. Copy or export it again.")
    if offset:
        return RawArray.at(location, shape, dtype, offset)
    pages = _Pages.of(location, series)
    if pages.faults and not series.is_multifile:
        raise cut_short
    return pages


def _declared_size(file: tifffile.TiffFile, series: Any) -> int:
    page = series.keyframe
    if page.is_shaped and not file.is_ome:
        return math.prod(tifffile.tifffile.shaped_description_metadata(page.shaped_description).get("shape", [0]))
    return int((file.imagej_metadata or {}).get("images", 0) // page.samplesperpixel * page.size)


def _chain_ends(file: tifffile.TiffFile) -> bool:
    """Each page points to the next and the last to none; tifffile just stops where one points past the end."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    data = file.filehandle.read(file.tiff.offsetsize)
    return len(data) == file.tiff.offsetsize and not struct.unpack(file.tiff.offsetformat, data)[0]


def _lost_description(file: tifffile.TiffFile) -> bool:
    """OME metadata comes last in a file, and tifffile drops a tag that points past the end."""
    page, tiff = file.pages.first, file.tiff
    file.filehandle.seek(page.offset)
    (count,) = struct.unpack(tiff.tagnoformat, file.filehandle.read(tiff.tagnosize))
    codes = np.frombuffer(file.filehandle.read(count * tiff.tagsize), f"{file.byteorder}u2")[:: tiff.tagsize // 2]
    return _DESCRIPTION_TAG in codes and _DESCRIPTION_TAG not in page.tags


@dataclass
class _Pages(LazyArray):
    """Inside, the axes are those over pages, and then a page's five: samples, depth, height, width and samples."""

    inner_shape: Index
    inner_chunks: Index
    files: list[Location]  # of each page
    spans: NDArray[np.int64]  # the offset and length of each strip or tile of each page
    decode: Callable[..., Any]

    @classmethod
    def of(cls, location: Location, series: Any) -> "_Pages":
        key, shape = series.keyframe, tuple(series.shape)
        long, in_page = [n for n in shape if n > 1], [n for n in key.shaped if n > 1]
        leading = long[: len(long) - len(in_page)]
        if leading + in_page != long:
            raise ValueError(f"pages of {key.shape} do not make up {shape}")
        piece = (
            (key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else (1, key.rowsperstrip, key.imagewidth)
        )
        inner_shape, inner_chunks = (*leading, *key.shaped), (*[1] * len(leading), 1, *piece, key.shaped[-1])
        sizes = (min(size, n) for size, n in zip(inner_chunks, inner_shape, strict=True) if n > 1)
        chunks = tuple(next(sizes) if n > 1 else 1 for n in shape)

        spans = np.zeros((math.prod(leading), 2, len(key.dataoffsets)), np.int64)
        files, faults, named = [location] * len(spans), {}, dict[str, Location]()
        outer = next(shape[:i] for i in range(len(shape) + 1) if math.prod(shape[:i]) == len(spans))
        for i, index in enumerate(np.ndindex(outer)):
            page = series[i] if i < len(series) else None
            if page is not None:
                spans[i], handle = (page.dataoffsets, page.databytecounts), page.parent.filehandle
                if series.is_multifile:
                    files[i] = named.setdefault(handle.path, Path(handle.path))
            if page is None or spans[i].sum(axis=0).max() > handle.size:
                faults[index] = (
                    f"Plane {i} of {location} lies in a file that is missing or cut short. Restore all of its files."
                )
        decode = partial(key.decode, jpegtables=key.jpegtables, jpegheader=key.jpegheader)
        dtype = np.dtype(series.dtype)
        return cls(location, shape, dtype, chunks, inner_shape, inner_chunks, files, spans, decode, faults=faults)

    def _inner(self, box: Box) -> Box:
        long = (part for part, n in zip(box, self.shape, strict=True) if n > 1)
        return tuple(next(long) if n > 1 else slice(0, 1) for n in self.inner_shape)

    def _files_in(self, box: Box) -> list[Location]:
        pages = product(*(range(part.start, part.stop) for part in self._inner(box)[:-5]))
        return list(dict.fromkeys(self.files[_flat(index, self.inner_shape)] for index in pages))

    def read(self, box: Box) -> NDArray[Any]:
        counts = tuple(-(-n // size) for n, size in zip(self.inner_shape, self.inner_chunks, strict=True))
        opened: dict[Location, Any] = {}

        def decode(index: Index) -> Any:
            page, segment = divmod(_flat(index, counts), self.spans.shape[2])
            offset, length = self.spans[page, :, segment].tolist()
            if not length:
                return None
            if (location := self.files[page]) not in opened:
                stack.close()
                opened.clear()
                opened[location] = stack.enter_context(location.open("rb"))
            opened[location].seek(offset)
            return self.decode(opened[location].read(length), segment)[0][(None,) * (len(index) - 4)]

        with ExitStack() as stack:
            return assemble(self._inner(box), self.inner_chunks, self.dtype, decode).reshape(extent(box))

    def stamps(self, box: Box, most: int | None = None) -> list[str]:
        return [file_stamp(file) for file in self._files_in(box)[:most]]

    def holder(self, voxel: Index) -> str:
        box = tuple(slice(i, i + 1) for i in voxel)
        page = _flat(tuple(part.start for part in self._inner(box)[:-5]), self.inner_shape)
        return f"plane {page} in {self.files[page]}"


def _flat(index: Index, counts: Index) -> int:
    number = 0
    for i, n in zip(index, counts, strict=False):
        number = number * n + i
    return number


@dataclass
class TiffArray(LazyArray):
    """A series that is expected in a file. It is small to send, and parses the file when it is first needed."""

    location: Location
    series: int
    opening: str  # tells one opening from the next, since files beside this one may have come in between
    spread: bool  # over several files

    def _indexed(self) -> LazyArray:
        with _PARSING:
            array = _index(self.location, self.series, self.opening, file_stamp(self.location))
        if (array.shape, array.dtype.name) != (self.shape, self.dtype.name):
            raise InputError(unlike(self.location, array, "the first", self))
        return array

    def read(self, box: Box) -> NDArray[Any]:
        return self._indexed().read(box)

    def stamps(self, box: Box, most: int | None = None) -> list[str]:
        return list(self._indexed().stamps(box, most)) if self.spread else [file_stamp(self.location)]

    def holder(self, voxel: Index) -> str:
        return self._indexed().holder(voxel) if self.spread else str(self.location)


def unlike(location: Location, array: LazyArray, other: str, like: LazyArray) -> str:
    return (
        f"{location} has shape {array.shape} ({array.dtype.name}), but {other} has shape {like.shape} "
        f"({like.dtype.name}). All frames must be alike: crop or pad them, or give a pattern with * that matches "
        "only those of one shape."
    )


@lru_cache(32)
def _index(location: Location, series: int, *version: str) -> LazyArray:
    with open_tiff(location) as file:
        return index_series(location, file, images_of(file)[series])
