"""Nikon ND2, through the optional package nd2."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nd2
import numpy as np
from numpy.typing import NDArray

from bigcell.movie.arrays import Box, Index, LazyArray, Section, assemble
from bigcell.movie.locations import opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored, axis_letter
from bigcell.movie.units import physical_sizes, seconds

_IN_A_PLANE = "CYXS"


@dataclass
class _Nd2Array(LazyArray):
    location: Path
    loops: Index  # the lengths of the leading axes, which run over planes

    def read(self, box: Box) -> NDArray[Any]:
        plane = (1,) * len(self.loops) + self.shape[len(self.loops) :]

        def decode(index: Index) -> NDArray[Any]:
            number = np.ravel_multi_index(index[: len(self.loops)], self.loops) if self.loops else 0
            return file.read_frame(number).reshape(plane)

        with nd2.ND2File(self.location) as file:
            return assemble(box, plane, self.dtype, decode)


def read_nd2(path: Path, position: str | None) -> Stored:
    with opening(path, "ND2 file"), nd2.ND2File(path) as file:
        axes, shape = "".join(file.sizes), tuple(file.sizes.values())
        loops = tuple(n for axis, n in file.sizes.items() if axis not in _IN_A_PLANE)
        # Uncompressed planes are mapped into memory, where any row can be had alone.
        whole = _IN_A_PLANE if file.is_legacy or file.attributes.compressionType == "lossless" else "CXS"
        chunks = tuple(n if axis in whole else 1 for axis, n in file.sizes.items())
        faults = {
            tuple(map(int, np.unravel_index(n, loops))): f"{path} is cut short at plane {n}. Copy or export it again."
            for n in range(file.attributes.sequenceCount, math.prod(loops))
        }
        array = _Nd2Array(path, shape, file.dtype, chunks, loops, faults=faults)
        parameters: dict[str, Any] = {loop.type: loop.parameters for loop in file.experiment}
        names = [point.name or "" for point in parameters["XYPosLoop"].points] if "P" in axes else [""]
        index, name = pick(path, names, position)
        stored = Stored(array, "".join(map(axis_letter, axes)), "ND2", "the ND2 metadata", position=name)
        if "P" in axes:
            stored.array = Section.of(array, axes.index("P"), index)
        if channels := file.metadata.channels:
            volume = channels[0].volume
            known = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
            stored.sizes = physical_sizes({axis: (size, "um") for axis, size, calibrated in known if calibrated})
            stored.channels = [channel.channel.name for channel in channels]
        if time := parameters.get("TimeLoop") or next(iter(getattr(parameters.get("NETimeLoop"), "periods", [])), None):
            stored.time_step = seconds(time.periodDiff.avg, "ms") or seconds(time.periodMs, "ms")
        return stored
