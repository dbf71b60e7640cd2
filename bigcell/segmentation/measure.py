"""Each cell's volume, centre, box and light, summed block by block."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.scratch import Arrays
from bigcell.kernels import kernel
from bigcell.segmentation.nodes import Ints

Labels = NDArray[np.uint32]
# A block's row: the label, four sums, and the box.
_SUMS, _FIRST, _LAST = slice(1, 5), slice(5, 8), slice(8, 11)


class Measures(NamedTuple):
    """A row for each label from 1, as in `FrameRecord`."""

    sums: Ints
    bounds: NDArray[np.int32]
    light: NDArray[np.float64]


def measure_block(labels: Labels, channels: NDArray[Any], origin: Ints) -> Arrays:
    """A row for each label in the block. `channels` is C, Z, Y, X. Integers add up exactly, in any order."""
    if channels.dtype not in (np.uint8, np.uint16, np.float32):
        channels = channels.astype(np.float64)
    # Zeros take no memory until they are written, so these cost only what the block's own cells need.
    most = int(labels.max(initial=0))
    room = min(most, labels.size) + 1
    row_of, rows = np.zeros(most + 1, np.uint32), np.zeros((room, _LAST.stop), np.int64)
    light = np.zeros((room, len(channels), 2))
    count = _add_runs(labels, np.require(channels, requirements=["C", "W"]), origin, row_of, rows, light) if most else 0
    return {"rows": rows[1 : count + 1], "light": light[1 : count + 1]}


def add_blocks(notes: Iterable[Arrays], count: int, channels: int) -> Measures:
    sums, bounds = np.zeros((count, 4), np.int64), np.zeros((count, 6), np.int32)
    light = np.zeros((count, channels, 2))
    bounds[:, :3], light[..., 1] = np.iinfo(np.int32).max, -np.inf
    for note in filter(None, notes):
        rows, cells = note["rows"], note["rows"][:, 0] - 1
        sums[cells] += rows[:, _SUMS]
        bounds[cells, :3] = np.minimum(bounds[cells, :3], rows[:, _FIRST])
        bounds[cells, 3:] = np.maximum(bounds[cells, 3:], rows[:, _LAST])
        light[cells, :, 0] += note["light"][..., 0]
        light[cells, :, 1] = np.maximum(light[cells, :, 1], note["light"][..., 1])
    light[np.isinf(light)] = np.nan
    return Measures(sums, bounds, light)


@kernel
def _add_runs(
    labels: Labels, channels: NDArray[Any], origin: Ints, row_of: Labels, rows: Ints, light: NDArray[np.float64]
) -> int:
    starts, count = np.empty(labels.shape[2] + 1, np.int64), 0
    for k in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            line, z, y = labels[k, j], k + origin[0], j + origin[1]
            for run in range(_find_runs(line, starts)):
                left, right = starts[run], starts[run + 1]
                label = line[left]
                if label == 0:
                    continue
                x, length, row = left + origin[2], right - left, np.intp(row_of[label])
                if row == 0:
                    count += 1
                    row_of[label] = row = np.intp(count)
                    rows[row, 0], rows[row, 5], rows[row, 6], rows[row, 7] = label, z, y, x
                    light[row, :, 1] = -np.inf
                rows[row, 1] += length
                rows[row, 2] += length * z
                rows[row, 3] += length * y
                rows[row, 4] += length * x + length * (length - 1) // 2
                rows[row, 6], rows[row, 7], rows[row, 8] = min(rows[row, 6], y), min(rows[row, 7], x), z
                rows[row, 9], rows[row, 10] = max(rows[row, 9], y), max(rows[row, 10], x + length - 1)
                for c in range(len(channels)):
                    total, highest = 0.0, light[row, c, 1]
                    for i in range(left, right):
                        value = channels[c, k, j, np.uintp(i)]
                        if np.isfinite(value):
                            total, highest = total + value, max(highest, value)
                    light[row, c, 0] += total
                    light[row, c, 1] = highest
    return count


@kernel
def _find_runs(line: Labels, starts: Ints) -> int:
    """Count the runs of equal values. `starts` receives where each begins, and then the line's length."""
    changes = np.uint32(0)
    for x in range(len(line)):
        changes |= line[x]
    if changes == 0:
        return 0
    starts[0], runs = 0, 1
    for x in range(len(line) - 1):
        starts[np.uintp(runs)] = x + 1
        runs += line[x + 1] != line[x]
    starts[runs] = len(line)
    return runs
