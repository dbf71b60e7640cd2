"""Datasets in HDF5 files, such as ilastik's, and the array that BigDataViewer and Imaris files are made of."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import imagecodecs
import numpy as np
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.arrays import Box, Index, LazyArray, assemble, piece_box, unshuffle
from bigcell.movie.attributes import describe_array
from bigcell.movie.locations import Location, Remote, file_stamp, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored

_SHUFFLE = 2
# By HDF5's filter number. Imaris uses LZ4, which h5py cannot decode itself.
_CODECS = {1: "zlib_decode", 32001: "blosc_decode", 32004: "lz4h5_decode", 32015: "zstd_decode"}


@contextmanager
def open_hdf5(location: Location) -> Iterator[Any]:
    """Without a lock, which would shut out the microscope that is still writing."""
    with ExitStack() as stack:
        source = stack.enter_context(location.open("rb")) if isinstance(location, Remote) else location
        yield stack.enter_context(h5py.File(source, "r", locking=False))


@dataclass
class Hdf5Array(LazyArray):
    """Its shape may be less than the dataset's, and its type another of the same size."""

    location: Location
    name: str

    @classmethod
    def of(cls, location: Location, file: Any, name: str) -> "Hdf5Array":
        dataset = file[name]
        if (filters := _filters(dataset)) and not (_is_ours(filters) or all(map(h5py.h5z.filter_avail, filters))):
            raise InputError(
                f"{name} in {location} is packed with the HDF5 filters {filters}, which need a plugin. Name its folder "
                "in HDF5_PLUGIN_PATH, or save the file with gzip."
            )
        chunks = dataset.chunks or (1,) * (dataset.ndim - 1) + dataset.shape[-1:]
        return cls(location, dataset.shape, dataset.dtype, chunks, name)

    def read(self, box: Box) -> NDArray[Any]:
        with open_hdf5(self.location) as file:
            dataset = file[self.name]
            if _is_ours(filters := _filters(dataset)):
                decode = partial(_decode_chunk, dataset, dataset.chunks, dataset.dtype, filters)
                voxels = assemble(box, dataset.chunks, dataset.dtype, decode)
            else:
                voxels = dataset[box]
        return voxels.view(self.dtype.newbyteorder(voxels.dtype.byteorder))

    def stamps(self, box: Box, most: int | None = None) -> list[str]:
        """A dataset may be a link to another file, or be made of several."""
        if isinstance(self.location, Remote):
            return [file_stamp(self.location)]
        with opening(self.location, "HDF5 file"), open_hdf5(self.location) as file:
            dataset = file[self.name]
            holder = Path(dataset.file.filename)
            sources = {source.file_name for source in dataset.virtual_sources()} if dataset.is_virtual else ()
        return [file_stamp(path) for path in (holder, *(holder.parent / name for name in sorted(sources)))]

    def holder(self, voxel: Index) -> str:
        return f"the chunk at {voxel} of {self.name} in {self.location}"


def _filters(dataset: Any) -> list[int]:
    creation = dataset.id.get_create_plist()
    return [creation.get_filter(i)[0] for i in range(creation.get_nfilters())]


def _is_ours(filters: list[int]) -> bool:
    return bool(filters) and {*filters} <= {_SHUFFLE, *_CODECS}


def _decode_chunk(dataset: Any, chunks: Index, dtype: np.dtype[Any], filters: list[int], index: Index) -> NDArray[Any]:
    """h5py would decode under its one lock, which lets a single thread work at a time."""
    try:
        skipped, data = dataset.id.read_direct_chunk(tuple(i * n for i, n in zip(index, chunks, strict=True)))
    except (RuntimeError, OSError, MemoryError):  # as for a chunk that was never written, which h5py fills in
        return np.asarray(dataset[piece_box(index, chunks, tuple(slice(0, n) for n in dataset.shape))])
    for place, number in reversed(list(enumerate(filters))):
        if not skipped >> place & 1:
            data = (
                unshuffle(data, dtype.itemsize) if number == _SHUFFLE else getattr(imagecodecs, _CODECS[number])(data)
            )
    return np.frombuffer(data, dtype).reshape(chunks)


def read_hdf5(location: Location, position: str | None) -> Stored:
    with opening(location, "HDF5 file"), open_hdf5(location) as file:
        names: list[str] = []
        file.visit_links(names.append)
        names = [name for name in names if isinstance(item := file.get(name), h5py.Dataset) and item.ndim >= 2]
        index, name = pick(location, names, position and position.lstrip("/"))
        attributes = {key: _plain(value) for key, value in file[names[index]].attrs.items()}
        stored = describe_array(Hdf5Array.of(location, file, names[index]), attributes, "HDF5")
        stored.position = name
        return stored


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return list(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value
