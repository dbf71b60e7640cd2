"""Leica LIF, whose images are each one uncompressed run, through the optional package liffile."""

from pathlib import Path

import liffile

from bigcell.errors import InputError
from bigcell.movie.arrays import RawArray, Section
from bigcell.movie.locations import opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored, axis_letter
from bigcell.movie.units import physical_sizes, seconds

_TILES = "M"


def read_lif(path: Path, position: str | None) -> Stored:
    with opening(path, "LIF file"), liffile.LifFile(path) as file:
        images = [image for image in file.images if isinstance(image, liffile.LifImage)]
        places = [(image, tile) for image in images for tile in range(image.sizes.get(_TILES, 1))]
        names = [f"{image.path}/{tile}" if _TILES in image.sizes else image.path for image, tile in places]
        index, name = pick(path, names, position, tiles=all(_TILES in image.sizes for image in images))
        image, tile = places[index]
        block = image.memory_block
        if block.offset + image.nbytes > path.stat().st_size or block.size < image.nbytes:
            raise EOFError("it is cut short")
        if block.size > image.nbytes:
            raise InputError(
                f"The rows of {image.path!r} in {path} are padded, as in a colour snapshot. Export it as TIFF."
            )
        array = RawArray.at(path, image.shape, image.dtype, block.offset)
        steps = {axis: abs(float(at[1] - at[0])) for axis, at in image.coords.items() if len(at) > 1}
        return Stored(
            Section.of(array, image.dims.index(_TILES), tile) if _TILES in image.dims else array,
            "".join(map(axis_letter, image.dims)),
            "LIF",
            "the LIF metadata",
            physical_sizes({axis: (step, "m") for axis, step in steps.items()}),
            [channel.get("LUTName", "") for channel in image.xml_element.iterfind("./Data/Image//ChannelDescription")],
            time_step=seconds(steps.get("T"), "s"),
            position=name,
        )
