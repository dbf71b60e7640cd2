"""Imaris 5 files: HDF5 with a dataset for each time point and channel, padded to whole chunks."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from bigcell.movie.arrays import Index, Stack
from bigcell.movie.hdf5_reader import Hdf5Array, open_hdf5
from bigcell.movie.locations import Location, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored
from bigcell.movie.units import physical_sizes

_FINEST = "DataSet/ResolutionLevel 0"
_DATA = _FINEST + "/TimePoint {}/Channel {}/Data"


def read_imaris(location: Location, position: str | None) -> Stored:
    with opening(location, "Imaris file"), open_hdf5(location) as file:
        pick(location, [""], position)
        counts = _count(file[_FINEST], "TimePoint "), _count(file[f"{_FINEST}/TimePoint 0"], "Channel ")
        image, first = _texts(file, "DataSetInfo/Image"), _texts(file, f"{_FINEST}/TimePoint 0/Channel 0")
        shape = tuple(int(first.get(f"ImageSize{axis}") or image[axis]) for axis in "ZYX")
        like = replace(Hdf5Array.of(location, file, _DATA.format(0, 0)), shape=shape)
        faults = {
            index: f"{location} lacks time point {index[0]} of channel {index[1]}. Copy or export it again."
            for index in np.ndindex(counts)
            if _DATA.format(*index) not in file
        }
        low, high = (np.array([float(image.get(f"Ext{end}{i}", 0)) for i in (2, 1, 0)]) for end in ("Min", "Max"))
        steps = (high - low) / shape
        return Stored(
            Stack.of(counts, like, partial(_part, like), faults),
            "TCZYX",
            "Imaris",
            "the Imaris metadata",
            physical_sizes({axis: (step, image.get("Unit") or "um") for axis, step in zip("ZYX", steps, strict=True)}),
            [_texts(file, f"DataSetInfo/Channel {c}").get("Name", "") for c in range(counts[1])],
            # The extents run to the outer faces of the voxels.
            offsets=[start / step + 0.5 if step > 0 else 0 for start, step in zip(low, steps, strict=True)],
            time_step=_time_step(_texts(file, "DataSetInfo/TimeInfo"), counts[0]),
        )


def _part(like: Hdf5Array, index: Index) -> Hdf5Array:
    return replace(like, name=_DATA.format(*index))


def _count(group: Any, prefix: str) -> int:
    return 1 + max(int(name.removeprefix(prefix)) for name in group if name.startswith(prefix))


def _texts(file: Any, group: str) -> dict[str, str]:
    """Imaris stores each attribute as an array of single characters."""

    def text(value: Any) -> str:
        characters = np.asarray(value)
        if characters.dtype.kind == "S":
            return characters.tobytes().decode(errors="replace").strip("\0 ")
        return "".join(map(str, characters.ravel()))

    return {key: text(value) for key, value in file[group].attrs.items()} if group in file else {}


def _time_step(info: dict[str, str], frames: int) -> float | None:
    try:
        first, second = (datetime.fromisoformat(info[f"TimePoint{t}"]) for t in (1, min(frames, 2)))
    except (KeyError, ValueError):
        return None
    return max((second - first).total_seconds(), 0) or None
