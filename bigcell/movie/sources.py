"""Opens any source as a movie."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from bigcell.errors import InputError
from bigcell.movie.arrays import MemoryArray
from bigcell.movie.formats import read_location
from bigcell.movie.interpret import interpret
from bigcell.movie.locations import locate
from bigcell.movie.movie import Movie
from bigcell.movie.positions import ALL, SeveralPositions, pick
from bigcell.movie.stored import UNKNOWN_AXIS, Stored
from bigcell.movie.zarr_reader import describe_zarr
from bigcell.settings import Settings


def open_movie(
    source: Any, *, axes: Any = None, voxel_size: Any = None, channel: Any = None, position: Any = None
) -> Movie:
    """Open a movie without reading its voxels.

    Parameters
    ----------
    source : path, or NumPy, zarr or Dask array
        A path or an address (s3://, https://) of any format in docs/formats.md, or a glob pattern of TIFFs.
    axes : str, optional
        The order of the stored axes, such as "TZYX". It overrules the metadata.
    voxel_size : (z, y, x), optional
        In micrometres. It overrules the metadata.
    channel : int or str, optional
        Needed when there are several.
    position : int or str, optional
        The series, well or view, where there are several.

    Raises
    ------
    InputError
        If the source is no image, or leaves its axes, channel or z step in doubt.
    """
    return open_with(source, Settings(axes=axes, voxel_size=voxel_size, channel=channel, position=position))


def open_with(source: Any, settings: Settings, needs_z_step: bool = True) -> Movie:
    if isinstance(source, Movie):
        if settings.position not in (None, source.position):
            raise InputError(f"{source.name} is open already. Give the position to `open_movie` instead.")
        if not (settings.axes or settings.voxel_size or settings.channel):
            return source
        known = source.voxel_size if source.calibrated else None
        axes = source.axes.replace(UNKNOWN_AXIS, "")
        settings = Settings(
            settings.voxel_size or known, settings.axes or axes, settings.channel or str(source.channel)
        )
        return interpret(source.name, source.stored, settings, True, needs_z_step)
    name, stored = read_source(source, settings.position)
    return interpret(name, stored, settings, not isinstance(source, str | os.PathLike), needs_z_step)


def reopen(described: dict[str, Any]) -> Movie | None:
    """The movie that run.json describes under "input", or None if it is gone, has changed, or was not a file.

    Frames that were added since do not count as a change.
    """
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
        same = movie.shape[0] >= described["shape"][0] and movie.fingerprint() == described["fingerprint"]
    except (InputError, OSError):
        return None
    return movie if same else None


def list_positions(source: Any) -> list[str]:
    """The names of the series, wells or views. A source with just one image may call it 0."""
    try:
        read_source(source, ALL)
    except SeveralPositions as several:
        return list(several.names)
    raise InputError(f"{source} is one image already. Leave out --position all.")


def read_source(source: Any, position: str | None = None) -> tuple[str, Stored]:
    """A name for messages, and what the source holds."""
    if isinstance(source, str | os.PathLike):
        location = locate(source)
        return str(location), read_location(location, position)
    if isinstance(source, zarr.Array | zarr.Group):
        stored = describe_zarr(source, position)
        return str(
            Path(getattr(source.store, "root", ""), source.path).absolute()
        ) if stored.paths else "the array", stored
    if not all(hasattr(source, name) for name in ("shape", "dtype", "__getitem__")):
        raise InputError(f"A {type(source).__name__} is not a movie. Give a path, or a NumPy, zarr or Dask array.")
    pick("The array", [""], position)
    shape = tuple(source.shape)
    array = MemoryArray(None, shape, np.dtype(source.dtype), getattr(source, "chunksize", (1,) * len(shape)), source)
    return "the array", Stored(array, UNKNOWN_AXIS * len(shape), type(source).__name__)
