"""Finds input that is all zero where the frames around hold cells, as a crashed fusion leaves it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.store.frames import FrameRecord, FrameRecords

_REACH = 3  # frames; a hole may last for this many
_MOST_NAMED = 10


@dataclass(frozen=True)
class _Frame:
    """Places are in the movie's voxels."""

    centres: NDArray[np.float32]
    zeros: NDArray[np.bool_] | None
    origin: NDArray[np.float64]
    step: NDArray[np.float64]

    @classmethod
    def of(cls, record: FrameRecord, voxel_size: tuple[float, ...]) -> "_Frame":
        shape, zeros = record.thumbnail.shape, None
        if record.zeros.size:
            zeros = np.unpackbits(record.zeros, count=record.thumbnail.size).reshape(shape).astype(bool)
        origin, step = (np.divide(record.facts[f"thumbnail_{name}"], voxel_size) for name in ("origin", "voxel_size"))
        centres = (record.sums[:, 1:] / record.sums[:, :1]).astype(np.float32)
        return cls(centres, zeros, origin, step)

    def is_zero(self, places: NDArray[np.float32], widen: Callable[..., Any] | None = None) -> NDArray[np.bool_]:
        """`widen` is a filter that looks around each place."""
        if self.zeros is None or not len(places):
            return np.zeros(len(places), bool)
        indices = np.rint((places - self.origin) / self.step).astype(np.intp).clip(0, np.subtract(self.zeros.shape, 1))
        return (widen(self.zeros) if widen else self.zeros)[*indices.T]


def describe_holes(records: FrameRecords, frames: range, voxel_size: tuple[float, ...]) -> list[str]:
    frame = lru_cache(2 * _REACH + 2)(lambda t: _Frame.of(records.read(t), voxel_size))
    holes = {t: lost for t in frames if records.has_zeros(t) and (lost := _describe(frame, frames, t))}
    named = [
        f"Frame {t} is all zero around {lost}. If its fusion or copy was cut short, mend it and give the command again."
        for t, lost in list(holes.items())[:_MOST_NAMED]
    ]
    if others := list(holes)[_MOST_NAMED:]:
        named.append(f"So are parts of {len(others)} more frames: {', '.join(map(str, others[:100]))}.")
    return named


def _describe(frame: Callable[[int], _Frame], frames: range, t: int) -> str | None:
    for witness, lost in _lost_cells(frame, frames, t):
        if len(lost):
            ends = zip("zyx", lost.min(axis=0), lost.max(axis=0), strict=True)
            box = ", ".join(f"{axis} {int(first)}:{int(last) + 1}" for axis, first, last in ends)
            return f"the voxels {box}, where frame {witness} holds {len(lost)} cell{'s' * (len(lost) > 1)}"
    return None


def _lost_cells(frame: Callable[[int], _Frame], frames: range, t: int) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """For frames near `t`, their cells that lie in its zeros."""
    for side in (-1, 1):
        for witness in (n for n in range(t + side, t + side * (_REACH + 1), side) if n in frames):
            lost = frame(witness).centres[frame(t).is_zero(frame(witness).centres)]
            lost = lost[frame(t).is_zero(lost, partial(ndimage.minimum_filter, size=3))]
            # Where the background itself is zero, cells that move leave zeros behind. Then the other side must agree.
            sure = ~frame(witness).is_zero(lost, partial(ndimage.maximum_filter, size=7))
            for other in (n for n in range(t - side, t - side * (_REACH + 1), -side) if n in frames):
                sure |= ~frame(other).is_zero(lost)
            yield witness, lost[sure]
