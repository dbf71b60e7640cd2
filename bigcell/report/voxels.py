"""Reads the boxes that the report shows, and says beforehand what they would cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, relative
from bigcell.errors import InputError
from bigcell.movie.movie import Movie
from bigcell.movie.sources import reopen
from bigcell.report.field import Field
from bigcell.store.folder import Folder
from bigcell.store.labels import LabelStore

Place = tuple[int, Box]  # in a frame
_MOST_AT_ONCE = 2**24  # voxels
# The voxels that may be decoded for one kind of picture: so many in any case, and this share of those that the
# run went through, each of which cost it ten times as much or more.
_ALWAYS, _SHARE = 2**26, 0.08


@dataclass(frozen=True)
class Voxels:
    field: Field
    labels: LabelStore | None
    movie: Movie | None

    @classmethod
    def of(cls, folder: Folder, run: dict[str, Any], field: Field, movie: Movie | None) -> Self:
        if not field.has_labels:
            return cls(field, None, None)
        if movie is None and run["stages"]["segment"]["depends_on"]["model"]:
            movie = reopen(run["input"])
        return cls(field, LabelStore.open(folder.labels_path), movie)

    def box(self, t: int, corners: NDArray[np.float64]) -> Box:
        """The voxels of the field from one position to another; at least one."""
        geometry = self.field.geometry
        low, high = np.rint(self.field.corners / geometry.voxel_size + 0.5).astype(int)
        first, last = np.rint(geometry.to_voxels(t, corners)).astype(int).clip(low, high - 1)
        return tuple(map(slice, first.tolist(), (last + 1).tolist()))

    def corners(self, t: int, box: Box) -> NDArray[np.float64]:
        """The positions of a box's outer faces."""
        return self.field.geometry.to_positions(t, np.array([[part.start, part.stop] for part in box]).T - 0.5)

    def affordable(self, places: Sequence[Place]) -> bool:
        """Whether reading these adds little to the run."""
        if self.movie is None:
            return True
        decoded = sum(_decoded(box, self.movie.chunks) for _, box, _ in _reads(places, self.movie.chunks))
        run = len(self.field.frames) * math.prod(self.field.extent / self.field.geometry.voxel_size)
        return decoded <= _ALWAYS + _SHARE * run

    def images(self, places: Sequence[Place]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each place's number and voxels, in any order. What can no longer be read is left out."""
        for t, box, numbers in _reads(places, self.movie.chunks) if self.movie else ():
            assert self.movie is not None
            try:
                voxels = self.movie.read(t, box)
            except InputError:
                continue
            yield from ((number, voxels[relative(places[number][1], box)].copy()) for number in numbers)


def _reads(places: Sequence[Place], chunks: Index) -> Iterator[tuple[int, Box, list[int]]]:
    """The boxes of a frame are read as one where that decodes less."""
    by_frame = defaultdict(list)
    for number, (t, _) in enumerate(places):
        by_frame[t].append(number)
    for t, numbers in by_frame.items():
        boxes = [places[number][1] for number in numbers]
        axes = zip(*boxes, strict=True)
        hull = tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in axes)
        if _decoded(hull, chunks) <= min(sum(_decoded(box, chunks) for box in boxes), _MOST_AT_ONCE):
            yield t, hull, numbers
        else:
            yield from ((t, box, [number]) for box, number in zip(boxes, numbers, strict=True))


def _decoded(box: Box, chunks: Index) -> int:
    return math.prod((-(-part.stop // n) - part.start // n) * n for part, n in zip(box, chunks, strict=True))
