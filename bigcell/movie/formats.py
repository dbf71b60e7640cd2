"""Picks the reader for a path or an address. The rarer ones are imported only when they are needed."""

import glob
import os
from importlib import import_module
from pathlib import Path
from typing import Any

from bigcell.errors import InputError
from bigcell.movie.locations import Location, Remote, missing_extra, opening
from bigcell.movie.stored import Stored
from bigcell.movie.tiff_reader import TIFF_SUFFIXES
from bigcell.movie.tiff_series import read_tiff_series
from bigcell.movie.zarr_reader import is_zarr

_READERS = dict.fromkeys(TIFF_SUFFIXES, "tiff") | dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "hdf5")
_READERS |= {".xml": "bdv", ".ims": "imaris", ".npy": "npy", ".nd2": "nd2", ".czi": "czi", ".lif": "lif"}
_EXTRAS = ("nd2", "czi", "lif")
_FORMATS = (
    "bigcell reads OME-Zarr, zarr, N5, TIFF, a folder or pattern of TIFF files, BigDataViewer XML, Imaris, HDF5, "
    "NumPy, ND2, CZI and LIF."
)


def read_location(location: Location, position: str | None) -> Stored:
    with opening(location, "image"):
        reader = _READERS.get(location.suffix.lower())
        if reader and not _is_pattern(location) and location.is_file():
            return _read_file(reader, location, position)
        if not _is_pattern(location) and (reader := _store_reader(location)):
            if reader == "n5" and (xml := _bdv_beside(location)):
                return _read("bdv", xml, position)
            return _read(reader, location, position)
        if isinstance(location, Path):
            if location.is_file():
                raise InputError(f"{location} is not an image in a known format. {_FORMATS}")
            for file in location.parents:  # a dataset as ilastik names it: masks.h5/exported_data
                if _READERS.get(file.suffix.lower()) == "hdf5" and file.is_file():
                    return _read("hdf5", file, location.relative_to(file).as_posix())
        return _read_many(location, position)


def _is_pattern(location: Location) -> bool:
    return isinstance(location, Remote) and "*" in location.url


def _read(reader: str, location: Location, position: str | None) -> Stored:
    try:
        module = import_module(f"bigcell.movie.{reader}_reader")
    except ModuleNotFoundError:
        if reader in _EXTRAS:
            raise missing_extra(location, reader) from None
        raise
    stored: Stored = getattr(module, f"read_{reader}")(location, position)
    return stored


def _read_file(reader: str, location: Location, position: str | None) -> Stored:
    if reader in _EXTRAS and isinstance(location, Remote):
        raise InputError(f"{location} is {reader.upper()}, which is read only from a disk. Copy it there.")
    if reader == "hdf5" and (xml := _bdv_beside(location)):
        return _read("bdv", xml, position)
    return _read(reader, location, position)


def _bdv_beside(location: Location) -> Location | None:
    """The XML file that describes these voxels."""
    xml = location.parent / f"{location.name.removesuffix(location.suffix)}.xml"
    return xml if xml.is_file() and b"<SpimData" in xml.read_bytes() else None


def _store_reader(location: Location) -> str | None:
    if is_zarr(location):
        return "zarr"
    return "n5" if (location / "attributes.json").is_file() or _is_n5_folder(location) else None


def _is_n5_folder(location: Location) -> bool:
    return isinstance(location, Path) and location.suffix.lower() == ".n5" and location.is_dir()


def _read_many(location: Location, position: str | None) -> Stored:
    found = _list_remote(location) if isinstance(location, Remote) else _list_local(location)
    visible = {name: size for name, size in found.items() if not os.path.basename(name).startswith(".")}  # noqa: PTH119
    tiffs = {name: size for name, size in visible.items() if size is not None and name.lower().endswith(TIFF_SUFFIXES)}
    if tiffs:
        return read_tiff_series(tiffs, position)
    if not found and not (isinstance(location, Path) and location.is_dir()):
        raise InputError(f"{location} does not exist, and matches no file as a pattern. Check the path.")
    others = [name for name in sorted(visible) if name.lower().endswith((*_READERS, ".zarr", ".n5"))]
    hint = f"Did you mean {' or '.join(others[:4])}?" if others else _FORMATS
    raise InputError(f"{location} holds no TIFF files, and no zarr or N5 metadata. {hint}")


def _list_local(path: Path) -> dict[str, int | None]:
    """The size of each file, and None for each folder."""
    names = [f"{path}{os.sep}{name}" for name in os.listdir(path)] if path.is_dir() else glob.glob(str(path))  # noqa: PTH207, PTH208
    return {name: os.path.getsize(name) if os.path.isfile(name) else None for name in names}  # noqa: PTH113, PTH202


def _list_remote(location: Remote) -> dict[str, int | None]:
    system = location.system
    infos: dict[str, Any] = system.glob(location.url + "/*" * (not _is_pattern(location)), detail=True)
    return {
        name if "://" in name else system.unstrip_protocol(name): info["size"] or 0 if info["type"] == "file" else None
        for name, info in infos.items()
    }
