"""Picks the reader for a source."""

import glob
import os
from pathlib import Path
from typing import Any

import zarr

from bigcell.errors import InputError
from bigcell.movie.interpret import interpret
from bigcell.movie.movie import Movie
from bigcell.movie.stored import UNKNOWN_AXIS, Stored
from bigcell.movie.tiff_reader import TIFF_SUFFIXES, read_tiff
from bigcell.movie.tiff_series import read_tiff_series
from bigcell.movie.zarr_reader import describe_zarr, is_zarr, read_zarr
from bigcell.settings import Settings

_FORMATS = "bigcell reads OME-Zarr, zarr, a TIFF stack, or a folder or pattern of TIFF files."


def open_movie(source: Any, *, axes: Any = None, voxel_size: Any = None, channel: Any = None) -> Movie:
    """Open a movie without reading its voxels.

    Parameters
    ----------
    source : path, or NumPy, zarr or Dask array
        A path is an OME-Zarr, a zarr array, a TIFF, or a folder or glob pattern of TIFFs.
    axes : str, optional
        The order of the stored axes, such as "TZYX". It overrules the metadata.
    voxel_size : (z, y, x), optional
        In micrometres. It overrules the metadata.
    channel : int or str, optional
        Needed when there are several.

    Raises
    ------
    InputError
        If the source is no image, or leaves its axes, channel or z step in doubt.
    """
    return open_with(source, Settings(axes=axes, voxel_size=voxel_size, channel=channel))


def open_with(source: Any, settings: Settings, needs_z_step: bool = True) -> Movie:
    if isinstance(source, Movie):
        if not (settings.axes or settings.voxel_size or settings.channel):
            return source
        known = source.voxel_size if source.calibrated else None
        axes = source.axes.replace(UNKNOWN_AXIS, "")
        settings = Settings(
            settings.voxel_size or known, settings.axes or axes, settings.channel or str(source.channel)
        )
        return interpret(source.name, source.stored, settings, True, needs_z_step)
    name, stored = read_source(source)
    return interpret(name, stored, settings, not isinstance(source, str | os.PathLike), needs_z_step)


def reopen(described: dict[str, Any]) -> Movie | None:
    """The movie that run.json describes under "input", or None if it is gone, has changed, or was not a file."""
    if "axes" not in described:
        return None
    settings = Settings(
        voxel_size=described["voxel_size"] if described["calibrated"] else None,
        axes=described["axes"].replace(UNKNOWN_AXIS, ""),
        channel=described["channel"],
        position=described["position"],
    )
    try:
        movie = open_with(described["name"], settings)
    except InputError:
        return None
    return movie if movie.fingerprint() == described["fingerprint"] else None


def read_source(source: Any) -> tuple[str, Stored]:
    """A name for messages, and what the source holds."""
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 (links keep their names)
        try:
            return str(path), _read_path(path)
        except OSError as error:
            raise InputError(
                f"{path} cannot be opened: {error.strerror}. Check the path and its permissions."
            ) from None
    if isinstance(source, zarr.Array | zarr.Group):
        stored = describe_zarr(source)
        return str(stored.paths[0]) if stored.paths else "the array", stored
    if not all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__")):
        raise InputError(f"A {type(source).__name__} is not a movie. Give a path, or a NumPy, zarr or Dask array.")
    chunks = getattr(source, "chunksize", (1,) * len(source.shape))
    return "the array", Stored(source, chunks, UNKNOWN_AXIS * len(source.shape), type(source).__name__)


def _read_path(path: Path) -> Stored:
    if path.is_file():
        if path.suffix.lower() not in TIFF_SUFFIXES:
            raise InputError(f"{path} is not an image in a known format. {_FORMATS}")
        return read_tiff(path)
    if is_zarr(path):
        return read_zarr(path)
    found = list(path.iterdir()) if path.is_dir() else [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
    tiffs = [p for p in found if p.suffix.lower() in TIFF_SUFFIXES and not p.name.startswith(".") and p.is_file()]
    if tiffs:
        return read_tiff_series(tiffs)
    if not found and not path.is_dir():
        raise InputError(f"{path} does not exist, and matches no file as a pattern. Check the path.")
    zarrs = " or ".join(str(p) for p in sorted(found, reverse=True)[:50] if is_zarr(p))
    raise InputError(f"{path} holds no TIFF files. " + (f"Did you mean {zarrs}?" if zarrs else _FORMATS))
