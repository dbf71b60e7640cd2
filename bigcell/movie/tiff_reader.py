"""One TIFF file: plain, ImageJ or OME."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
import zarr
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.stored import Stored, axis_letter
from bigcell.movie.units import physical_sizes

TIFF_SUFFIXES = (".tif", ".tiff", ".btf")
# Larger pixels are a drawing program's dots per centimetre, not a calibration.
_LARGEST_PIXEL = 50.0


@dataclass(frozen=True)
class TiffArray:
    """Holds no open file, so that it can be sent to workers."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int | None  # of the voxels, where they are stored in one uncompressed run

    def __getitem__(self, key: tuple[int | slice, ...]) -> NDArray[Any]:
        if self.offset is not None:
            return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[key])
        with tifffile.TiffFile(self.path) as file:
            series = file.series[0]
            pieces = None if series.keyframe.is_tiled else "page"
            with series.aszarr(level=0, chunkmode=pieces, maxworkers=1) as store:
                return np.asarray(zarr.open_array(store, mode="r")[key])


def read_tiff(path: Path) -> Stored:
    try:
        with tifffile.TiffFile(path) as file:
            return _describe(path, file)
    except InputError:
        raise
    except (ValueError, IndexError, KeyError, RuntimeError, struct.error, ElementTree.ParseError) as error:
        raise InputError(f"{path} is not a readable TIFF ({error}). Copy or export it again.") from None


def _describe(path: Path, file: tifffile.TiffFile) -> Stored:
    if len(file.series) > 1:
        shapes = ", ".join(str(series.shape) for series in file.series[:6])
        raise InputError(f"{path} holds {len(file.series)} images ({shapes}). Save the one you want on its own.")
    series, page = file.series[0], file.series[0].keyframe
    offset, last = series.dataoffset, series.pages[-1] if series.dataoffset is None else page
    end = offset + series.nbytes if offset else last and last.dataoffsets[-1] + last.databytecounts[-1]
    planes = series.size // page.size
    if (
        end is None
        or end > file.filehandle.size
        or planes < (file.imagej_metadata or {}).get("images", 0) // page.samplesperpixel
    ):
        raise InputError(f"{path} is cut short: some of its planes are missing. Copy or export it again.")

    piece = (1,) * page.ndim if offset else page.chunks if page.is_tiled else page.shape
    chunks = ((1,) * series.ndim + tuple(piece))[-series.ndim :]
    dtype = np.dtype(series.dtype).newbyteorder(file.byteorder)
    origin, lengths, channels = _calibration(file, page)
    sizes = physical_sizes(lengths)
    if sizes.get("X", 0) > _LARGEST_PIXEL:
        sizes = {}
    axes = "".join(map(axis_letter, series.axes))
    array = TiffArray(path, tuple(series.shape), dtype, offset)
    return Stored(array, chunks, axes, "TIFF", origin, sizes, channels, [path])


def _calibration(file: tifffile.TiffFile, page: Any) -> tuple[str, dict[str, tuple[Any, Any]], list[str]]:
    """Where it was found, (length, unit) by axis, and the names of the channels."""
    if file.is_ome and (pixels := ElementTree.fromstring(file.ome_metadata or "").find(".//{*}Pixels")) is not None:
        lengths: dict[str, tuple[Any, Any]] = {
            axis: (float(pixels.get(f"PhysicalSize{axis}", 0)), pixels.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "ZYX"
        }
        return (
            "the OME metadata",
            lengths,
            [channel.get("Name", "") for channel in pixels.findall("{*}Channel")],
        )
    imagej = file.imagej_metadata or {}
    unit = imagej.get("unit") or {3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit)
    lengths = {"Z": (imagej.get("spacing"), imagej.get("zunit", unit))}
    for axis in "YX":
        pixels_per, units = page.tags.valueof(f"{axis}Resolution", (0, 1))
        lengths[axis] = (units / pixels_per if pixels_per else None, imagej.get(f"{axis.lower()}unit", unit))
    return "the ImageJ metadata" if imagej else "the TIFF tags", lengths, []
