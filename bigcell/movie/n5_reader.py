"""N5, with the attributes of Fiji, of its N5 viewer and of COSEM. N5 lists the fastest axis first."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from natsort import natsorted

from bigcell.errors import InputError
from bigcell.movie.arrays import Index, Stack
from bigcell.movie.attributes import describe_array
from bigcell.movie.chunk_files import ChunkFiles
from bigcell.movie.locations import Location, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored
from bigcell.movie.units import seconds

_LISTS = ("axes", "units", "resolution", "scale", "offset", "translation")


def read_n5(root: Location, position: str | None) -> Stored:
    with opening(root, "N5 container"):
        if not isinstance(root, Path):
            raise InputError(f"{root} is N5, which is read only from a disk. Copy it there.")
        paths = [path.relative_to(root).as_posix() for path in _images(root)]
        if len(paths) > 1 and paths == [f"c{n}" for n in range(len(paths))]:
            stored = _channels([_describe(root / path) for path in paths])
            stored.position = pick(root, [""], position)[1]
            return stored
        index, name = pick(root, paths, position)
        stored = _describe(root / paths[index])
        stored.position = name
        return stored


def n5_array(folder: Path) -> ChunkFiles:
    attributes = _attributes(folder)
    shape, chunks = tuple(attributes["dimensions"][::-1]), tuple(attributes["blockSize"][::-1])
    return ChunkFiles(folder, shape, np.dtype(attributes["dataType"]), chunks, "n5", chunks)


def _attributes(folder: Path) -> dict[str, Any]:
    path = folder / "attributes.json"
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _is_dataset(folder: Path) -> bool:
    return "dataType" in _attributes(folder) and "dimensions" in _attributes(folder)


def _images(folder: Path) -> Iterator[Path]:
    """Datasets, and groups of a pyramid's levels."""
    if _is_dataset(folder) or _is_dataset(folder / "s0"):
        yield folder
    else:
        for child in natsorted(path for path in folder.iterdir() if path.is_dir()):
            yield from _images(child)


def _describe(image: Path) -> Stored:
    finest = image if _is_dataset(image) else image / "s0"
    above = [image.parent] * bool(re.fullmatch(r"[cs]\d+", image.name))
    found = {key: value for folder in (*above, image, finest) for key, value in _attributes(folder).items()}
    array = n5_array(finest)
    if isinstance(pixel := found.get("pixelResolution"), dict):
        found |= {"resolution": pixel["dimensions"], "unit": pixel["unit"]}
    elif pixel:
        found |= {"resolution": pixel}
    if "resolution" in found and "downsamplingFactors" in _attributes(finest) and pixel:
        found["resolution"] = [a * b for a, b in zip(found["resolution"], found["downsamplingFactors"], strict=False)]
    attributes = {key: found[key][::-1] for key in _LISTS if isinstance(found.get(key), list)}
    attributes |= {"unit": found.get("unit")}
    if "pixelWidth" in found:
        attributes |= _imagej(found, len(array.shape))
    stored = describe_array(array, attributes | found.get("transform", {}), "N5")
    stored.time_step = stored.time_step or seconds(found.get("frameInterval"), found.get("timeUnit", "s"))
    return stored


def _imagej(found: dict[str, Any], ndim: int) -> dict[str, Any]:
    counts = {"t": "numFrames", "z": "numSlices", "c": "numChannels"}
    axes = [axis for axis, key in counts.items() if found.get(key, 1) > 1 or ndim == 5]
    sizes = [found.get(f"pixel{side}", 0) for side in ("Depth", "Height", "Width")]
    offset = [-found.get(f"{axis}Origin", 0) * size for axis, size in zip("zyx", sizes, strict=True)]
    steps = dict(zip("zyx", zip(sizes, offset, strict=True), strict=True))
    named = [*axes, "y", "x"] if len(axes) + 2 == ndim else list("zyx")
    return {
        "axes": [*axes, "y", "x"],
        "resolution": [steps.get(axis, (0, 0))[0] for axis in named],
        "offset": [steps.get(axis, (0, 0))[1] for axis in named],
        "unit": found.get("pixelUnit") or found.get("unit"),
    }


def _channels(images: list[Stored]) -> Stored:
    """The N5 viewer keeps each in a group of its own: c0, c1 and so on."""
    stored, first = images[0], images[0].array
    parts: dict[Index, Any] = {(c,): image.array for c, image in enumerate(images)}
    if any((part.shape, part.dtype) != (first.shape, first.dtype) for part in parts.values()):
        raise InputError(f"The channels beside {first.location} differ in shape or type. Give the path of one.")
    stored.array, stored.axes, stored.file_axes = Stack.of([len(parts)], first, parts.get, {}), "C" + stored.axes, 1
    return stored
