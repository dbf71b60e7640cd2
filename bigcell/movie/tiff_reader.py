"""One TIFF file: plain, ImageJ or OME, which may go on in other files."""

import uuid
from typing import Any

import tifffile
from defusedxml import ElementTree

from bigcell.movie.arrays import Section
from bigcell.movie.locations import Location, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored, axis_letter
from bigcell.movie.tiff_pages import TiffArray, images_of, index_series, open_tiff
from bigcell.movie.units import physical_sizes, seconds

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
# Larger pixels are a drawing program's dots per centimetre, not a calibration.
_LARGEST_PIXEL = 50.0
_POSITION_AXIS = "R"  # tifffile's letter for the stage positions of Micro-Manager


def read_tiff(location: Location, position: str | None = None) -> Stored:
    with opening(location, "TIFF"), open_tiff(location) as file:
        images = images_of(file)
        places = [(i, p) for i, series in enumerate(images) for p in range(_positions_in(series))]
        if not places:
            raise ValueError("it has no pages")
        index, name = pick(location, [images[i].name for i, _ in places], position)
        number, place = places[index]
        series = images[number]
        found = index_series(location, file, series)
        layout = found.shape, found.dtype, found.chunks
        array = TiffArray(location, *layout, number, uuid.uuid4().hex, series.is_multifile, faults=found.faults)
        stored = Stored(array, "".join(map(axis_letter, series.axes)), "TIFF", position=name)
        if _POSITION_AXIS in series.axes:
            stored.array = Section.of(array, series.axes.index(_POSITION_AXIS), place)
        if not (file.is_ome and _read_ome(stored, file.ome_metadata or "", number)):
            _read_tags(stored, file, series.keyframe)
        if stored.sizes.get("X", 0) > _LARGEST_PIXEL:
            stored.sizes = {}
        return stored


def _read_ome(stored: Stored, xml: str, number: int) -> bool:
    images = ElementTree.fromstring(xml).findall(".//{*}Pixels")
    if number >= len(images):
        return False
    pixels = images[number]
    stored.origin = "the OME metadata"
    stored.sizes = physical_sizes(
        {a: (float(pixels.get(f"PhysicalSize{a}", 0)), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "ZYX"}
    )
    stored.channels = [channel.get("Name", "") for channel in pixels.findall("{*}Channel")]
    stored.time_step = seconds(float(pixels.get("TimeIncrement", 0)), pixels.get("TimeIncrementUnit", "s"))
    first, second = (pixels.find(f"{{*}}Plane[@TheT='{t}'][@DeltaT]") for t in (0, 1))
    if not stored.time_step and first is not None and second is not None:
        stored.time_step = seconds(
            float(second.get("DeltaT")) - float(first.get("DeltaT")), first.get("DeltaTUnit", "s")
        )
    return True


def _read_tags(stored: Stored, file: tifffile.TiffFile, page: Any) -> None:
    imagej = file.imagej_metadata or {}
    unit = imagej.get("unit") or {3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit)
    lengths = {"Z": (imagej.get("spacing"), imagej.get("zunit", unit))}
    for axis in "YX":
        pixels_per, units = page.tags.valueof(f"{axis}Resolution", (0, 1))
        lengths[axis] = (units / pixels_per if pixels_per else None, imagej.get(f"{axis.lower()}unit", unit))
    stored.origin = "the ImageJ metadata" if imagej else "the TIFF tags"
    stored.sizes = physical_sizes(lengths)
    stored.offsets = [-float(imagej.get(f"{axis}origin", 0)) for axis in "zyx"]  # the pixel that lies at zero
    stored.time_step = seconds(imagej.get("finterval"), imagej.get("tunit", "s"))


def _positions_in(series: Any) -> int:
    return int(series.shape[series.axes.index(_POSITION_AXIS)]) if _POSITION_AXIS in series.axes else 1
