"""Each mask's median position, exactly, from one pass over a frame's blocks."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, corner
from bigcell.kernels import kernel


def median_positions(blocks: Iterable[tuple[Box, NDArray]], bounds: NDArray) -> NDArray[np.float64]:
    """`bounds` has a row for each label from 1: its first z, y and x index, then its last."""
    first = bounds[:, :3].astype(np.int64)
    # One histogram for each label and axis, as long as the label's box, all end to end.
    edges = np.r_[0, np.cumsum(bounds[:, 3:] - first + 1)]
    counts, zero_at = np.zeros(edges[-1], np.int64), edges[:-1].reshape(-1, 3) - first
    for box, labels in blocks:
        _count(labels, np.array(corner(box)), zero_at, counts)
    below = np.r_[0, np.cumsum(counts)]
    start, stop = below[edges[:-1]], below[edges[1:]]
    middle = np.searchsorted(below, [(start + stop - 1) // 2, (start + stop) // 2], "right") - 1
    return middle.mean(axis=0).reshape(-1, 3) - zero_at


@kernel
def _count(labels: NDArray, origin: NDArray, zero_at: NDArray, counts: NDArray) -> None:
    for z in range(labels.shape[0]):
        for y in range(labels.shape[1]):
            for x in range(labels.shape[2]):
                row = np.intp(labels[z, y, x]) - 1
                if row >= 0:
                    counts[zero_at[row, 0] + origin[0] + z] += 1
                    counts[zero_at[row, 1] + origin[1] + y] += 1
                    counts[zero_at[row, 2] + origin[2] + x] += 1
