"""Zeiss CZI with a subblock for each plane, through the optional package czifile."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import czifile
import imagecodecs
import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.arrays import Box, Index, LazyArray, assemble, unshuffle
from bigcell.movie.locations import file_stamp, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import UNKNOWN_AXIS, Stored, not_aligned
from bigcell.movie.units import physical_sizes, seconds

_POSITION_AXES = {"S": "scene", "V": "view", "I": "illumination", "R": "rotation", "H": "phase", "B": "block"}
_ZSTD, _ZSTD_WITH_HEADER = 5, 6


@dataclass(frozen=True)
class _Scene:
    shape: Index  # T, C, Z, Y, X and samples
    dtype: np.dtype[Any]
    offsets: dict[Index, int]  # of each plane's subblock
    tiled: bool


@dataclass
class _CziArray(LazyArray):
    location: Path
    scene: Index

    def read(self, box: Box) -> NDArray[Any]:
        offsets = _scenes(self.location, file_stamp(self.location))[self.scene].offsets

        def decode(index: Index) -> NDArray[Any]:
            block = czifile.czifile.Segment(file._fh, offsets[index[:3]]).data()  # its only way in by offset
            return _pixels(block, self.dtype).reshape(self.chunks)

        with czifile.CziFile(str(self.location)) as file:
            return assemble(box, self.chunks, self.dtype, decode)


def _pixels(block: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """czifile does not know zstd, which is the default of ZEN. A header may say that low bytes precede high ones."""
    if block.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return np.asarray(block.data(resize=False))
    data = block.data(raw=True)
    header = data[: data[0]] if block.compression == _ZSTD_WITH_HEADER else b""
    values = np.frombuffer(imagecodecs.zstd_decode(data[len(header) :]), np.uint8)
    if len(header) == 3 and header[2] & 1 and dtype.itemsize == 2:
        values = unshuffle(values, 2)
    return values.view(dtype).reshape(block.stored_shape)[..., ::-1]  # colours are stored as B, G, R


@lru_cache(4)
def _scenes(path: Path, stamp: str) -> dict[Index, _Scene]:
    groups = defaultdict(list)
    with czifile.CziFile(str(path)) as file:
        if not file.header.directory_position < path.stat().st_size:
            raise EOFError("it is cut short")
        for entry in file.subblock_directory:
            if entry.stored_shape == entry.shape:  # the others are levels of a pyramid
                starts = defaultdict(int, zip(entry.axes, entry.start, strict=True))
                groups[tuple(starts[axis] for axis in _POSITION_AXES)].append(([starts[a] for a in "TCZ"], entry))
    scenes = {}
    for key, planes in sorted(groups.items()):
        places, first = np.array([place for place, _ in planes]), planes[0][1]
        places -= places.min(axis=0)
        offsets = {tuple(place): entry.file_position for place, (_, entry) in zip(places.tolist(), planes, strict=True)}
        area = [first.shape[first.axes.index(axis)] for axis in "YX0"]
        shape = (*(places.max(axis=0) + 1).tolist(), *area)
        scenes[key] = _Scene(shape, np.dtype(first.dtype).base, offsets, len(offsets) < len(planes))
    return scenes


def read_czi(path: Path, position: str | None) -> Stored:
    with opening(path, "CZI file"):
        scenes = _scenes(path, file_stamp(path))
        with czifile.CziFile(str(path)) as file:
            metadata = ElementTree.fromstring(file.metadata() or "<none/>")
        keys = list(scenes)
        index, name = pick(path, [_scene_name(metadata, key, keys) for key in keys], position)
        scene = scenes[keys[index]]
        if scene.tiled:
            raise InputError(f"{path} is a mosaic of unfused tiles. Fuse them first, in ZEN or with BigStitcher.")
        if metadata.findtext(".//Dimensions/Z/ZAxisShear", "None") != "None":
            raise not_aligned(path)
        faults = {
            place: f"{path} lacks the plane T, C, Z = {place}. Copy or export it again."
            for place in np.ndindex(scene.shape[:3])
            if place not in scene.offsets
        }
        array = _CziArray(path, scene.shape, scene.dtype, (1, 1, 1, *scene.shape[3:]), keys[index], faults=faults)
        lengths = {
            a: (float(metadata.findtext(f".//Scaling/Items/Distance[@Id='{a}']/Value") or 0), "m") for a in "ZYX"
        }
        return Stored(
            array,
            f"T{UNKNOWN_AXIS}ZYXC" if scene.shape[-1] > 1 else f"TCZYX{UNKNOWN_AXIS}",
            "CZI",
            "the CZI metadata",
            physical_sizes(lengths),
            [channel.get("Name", "") for channel in metadata.iterfind(".//Image/Dimensions/Channels/Channel")],
            time_step=seconds(float(metadata.findtext(".//Dimensions/T/Positions/Interval/Increment") or 0), "s"),
            position=name,
        )


def _scene_name(metadata: Any, key: Index, keys: list[Index]) -> str:
    scene = metadata.find(f".//Dimensions/S/Scenes/Scene[@Index='{key[0]}'][@Name]")
    words = [f"{word} {n}" for word, n in zip(_POSITION_AXES.values(), key, strict=True)]
    words[0] = words[0] if scene is None else scene.get("Name")
    return " ".join(word for word, values in zip(words, zip(*keys, strict=True), strict=True) if len(set(values)) > 1)
