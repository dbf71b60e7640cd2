"""Row-wise arithmetic on (n, 3) arrays."""

import numpy as np
from numpy.typing import NDArray


def dot(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("...i,...i->...", a, b)


def length(a: NDArray) -> NDArray:
    return np.sqrt(dot(a, a))


def rows(a: NDArray, index: NDArray) -> NDArray:
    """`a[index]`, several times faster for short rows."""
    return a.take(index, axis=0)


def median(values: NDArray) -> float:
    """The upper median, without the overhead of `np.median`, which shows on small frames."""
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle])


def best_of_groups(groups: NDArray, values: NDArray, count: int) -> NDArray:
    """For each of `count` groups, the index of its largest value, or -1 if it has none."""
    largest = np.full(count, -np.inf, values.dtype)
    np.maximum.at(largest, groups, values)
    winners = np.flatnonzero(values == largest[groups])
    best = np.full(count, -1)
    np.maximum.at(best, groups[winners], winners)
    return best
