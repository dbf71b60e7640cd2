"""Arrays with a file for each chunk or shard: zarr and N5."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import FsspecStore, LocalStore

from bigcell.movie.arrays import Box, Index, LazyArray, extent, piece_box, piece_ranges
from bigcell.movie.locations import Location, Remote, Status, file_stamp, remote_status, status

_METADATA = {"zarr": ".zarray", "zarr3": "zarr.json", "n5": "attributes.json"}
_RECENT_SECONDS = 600
_SHORT_LISTING = 1000
_LARGE_CHUNK, _SMALL_CROP = 2**18, 2**17
_CACHE_BYTES = 2**27
_REQUESTS_AT_ONCE = 16


def open_zarr(location: Location) -> Any:
    if isinstance(location, Remote):
        return zarr.open(FsspecStore.from_url(location.url, location.options, read_only=True), mode="r")
    return zarr.open(LocalStore(location, read_only=True), mode="r")


@dataclass
class ChunkFiles(LazyArray):
    location: Location
    driver: str  # tensorstore's name for the format
    file_shape: Index  # of a shard, or else a chunk
    prefix: str = ""
    separator: str = "/"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_opened"}

    def read(self, box: Box) -> NDArray[Any]:
        # What shares a chunk with the next frame or channel is soon wanted again.
        shared = any(
            part.stop - part.start == 1 and min(n, length - part.start // n * n) > 1
            for part, n, length in zip(box, self.chunks, self.shape, strict=True)
        )
        # A small cut out of a frame, as for a picture, is not worth the cache's import.
        cut = any(1 < held < length for held, length in zip(extent(box), self.shape, strict=True))
        if cut and math.prod(extent(box)) <= _SMALL_CROP and True not in self._opened:
            shared = False
        if shared not in self._opened:
            self._opened[shared] = self._open(shared)
        return np.asarray(self._opened[shared][box])

    @cached_property
    def _opened(self) -> dict[bool, Any]:
        return {}

    def _open(self, cached: bool) -> Any:
        """Tensorstore reads small chunks in half the time of zarr, but is slow to import and knows fewer codecs."""
        large = self.driver != "n5" and not cached and math.prod(self.chunks) >= _LARGE_CHUNK
        if large or isinstance(self.location, Remote):
            return open_zarr(self.location)
        import tensorstore

        spec = {"driver": self.driver, "kvstore": {"driver": "file", "path": str(self.location)}}
        opening = tensorstore.open(spec, read=True, context=_context(cached))
        if self.driver == "n5":
            return opening.result().T
        return open_zarr(self.location) if opening.exception() else opening.result()

    @property
    def _is_on_web(self) -> bool:
        """Where nothing can be listed, so that finding the files takes a request for each."""
        return isinstance(self.location, Remote) and self.location.is_http

    def _key(self, index: Index) -> str:
        return self.prefix + self.separator.join(map(str, self._as_stored(index)))

    def _as_stored(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values[::-1] if self.driver == "n5" else values)

    def holder(self, voxel: Index) -> str:
        return (
            f"the chunk {self.location / self._key(tuple(i // n for i, n in zip(voxel, self.file_shape, strict=True)))}"
        )

    def stamps(self, box: Box, most: int | None = None) -> list[str]:
        stamps = [f"{index} {found.version}" for index, found in self._files(box, most)]
        return stamps if stamps or most is None else [file_stamp(self.location / _METADATA[self.driver])]

    def stored_pieces(self, box: Box) -> list[Box] | None:
        if self._is_on_web:
            return None
        files = sorted(self._files(box), key=lambda file: -file[1].size)
        return [piece_box(index, self.file_shape, box) for index, _ in files]

    def _files(self, box: Box, most: int | None = None) -> list[tuple[Index, Status]]:
        """Those that hold some of `box`, in order. With `most`, the first few, or those among the first few places."""
        ranges = piece_ranges(box, self.file_shape)
        if isinstance(self.location, Remote):
            return self._remote_files(self.location, ranges, most)
        if self.separator == "/":
            found = _walk(str(self.location / self.prefix), self._as_stored(ranges))
            return sorted((self._as_stored(index), file) for index, file in islice(found, most))
        indices: Any = islice(product(*ranges), most)
        if most is None and (listed := _short_listing(self.location)) is not None:
            indices = self._among(listed, ranges)
        return [(index, file) for index in indices if (file := status(f"{self.location}/{self._key(index)}"))]

    def _among(self, keys: Any, ranges: list[range]) -> list[Index]:
        fields = (key.removeprefix(self.prefix).split(self.separator) for key in keys)
        indices = (tuple(map(int, f)) for f in fields if len(f) == len(ranges) and all(map(str.isdecimal, f)))
        return sorted(index for index in indices if all(map(range.__contains__, ranges, index)))

    def _remote_files(self, root: Remote, ranges: list[range], most: int | None) -> list[tuple[Index, Status]]:
        if most is None and self.separator == "/" and len(ranges[0]) == 1 and not root.is_http:
            folder = f"{self.prefix}{ranges[0][0]}"
            listing = root.system.find(str(root / folder), detail=True)
            depth = self._key((0,) * len(ranges)).count("/") + 1
            infos = {"/".join(name.split("/")[-depth:]): info for name, info in listing.items()}
            return [(index, remote_status(infos[self._key(index)])) for index in self._among(infos, ranges)]
        indices = list(islice(product(*ranges), most))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            found = pool.map(status, [root / self._key(index) for index in indices])
        return [(index, file) for index, file in zip(indices, found, strict=True) if file]

    def finished_frames(self, time: int | None) -> int | None:
        """The last frame with any files is unfinished if it is new, and its signal stops where the one before goes on.

        A chunk of zeros has no file either, so a frame that is merely blank or sparse must not count.
        """
        if time is None or self.file_shape[time] > 1 or self._is_on_web:
            return None

        def frame(t: int) -> Box:
            return tuple(slice(t, t + 1) if axis == time else slice(0, n) for axis, n in enumerate(self.shape))

        t = self.shape[time] - 1
        if not (files := self._files(frame(t))) and isinstance(self.location, Path):  # room that was made ahead
            t = next((t for t in reversed(range(t)) if self._files(frame(t), 1)), t)
            files = [] if t + 1 == self.shape[time] or self._files(frame(t + 1)) else self._files(frame(t))
        if not t or not any(_is_recent(file) for _, file in files):
            return None
        end = (*files[-1][0][:time], t - 1, *files[-1][0][time + 1 :])
        lacking = [index for index, _ in self._files(frame(t - 1)) if index > end]
        written = [index for index, _ in files]
        return t if self._is_filled(lacking, frame(t - 1)) and self._is_filled(written, frame(t)) else None

    def _is_filled(self, indices: list[Index], frame: Box) -> bool:
        """Whether any of a few of these files starts with a chunk that is mostly not zero, as a camera's are."""
        for index in indices[:: len(indices) // 4 + 1]:
            chunk = tuple(i * n // size for i, n, size in zip(index, self.file_shape, self.chunks, strict=True))
            with suppress(OSError, ValueError, RuntimeError):  # reading the frame will report it
                voxels = self.read(piece_box(chunk, self.chunks, frame))
                if 2 * np.count_nonzero(voxels) > voxels.size:
                    return True
        return False


@cache
def _context(cached: bool) -> Any:
    import tensorstore

    return tensorstore.Context({"cache_pool": {"total_bytes_limit": _CACHE_BYTES * cached}})


def _is_recent(file: Status) -> bool:
    return time.time() - (file.modified or 0) < _RECENT_SECONDS


def _walk(folder: str, ranges: Sequence[range], index: Index = ()) -> Iterator[tuple[Index, Status]]:
    """Lists only the folders of axes along which more than one number is wanted."""
    wanted = ranges[len(index)]
    numbers: Sequence[int] = wanted
    if len(wanted) > 1:
        try:
            names = os.listdir(folder)  # noqa: PTH208
        except FileNotFoundError:
            return
        numbers = sorted(int(name) for name in names if name.isdecimal() and int(name) in wanted)
    for n in numbers:
        if len(index) + 1 < len(ranges):
            yield from _walk(f"{folder}/{n}", ranges, (*index, n))
        elif file := status(f"{folder}/{n}"):
            yield (*index, n), file


def _short_listing(folder: Path) -> list[str] | None:
    """Of a folder with few files, where asking for each chunk of a huge frame would be slow."""
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, _SHORT_LISTING)]
    return names if len(names) < _SHORT_LISTING else None
