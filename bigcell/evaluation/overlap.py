"""Compares two label images, object by object."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Overlap:
    """Negative truth was not annotated: it counts for nothing, nor does an object that lies mostly in it."""

    def __init__(self, found: NDArray[Any], truth: NDArray[Any]) -> None:
        either = (found > 0) | (truth > 0)
        found, truth = found[either].astype(np.int64), truth[either].astype(np.int64).clip(-1)
        keys, shared = np.unique(found << 32 | (truth + 1), return_counts=True)
        found_ids, a = np.unique(keys >> 32, return_inverse=True)
        true_ids, b = np.unique((keys & 0xFFFFFFFF) - 1, return_inverse=True)
        annotated_sizes = np.bincount(a, shared * (true_ids[b] >= 0), len(found_ids))
        true_sizes = np.bincount(b, shared, len(true_ids))
        # The Cell Tracking Challenge's rule: an object matches each true one that it covers more than half of.
        matched = (found_ids[a] > 0) & (true_ids[b] > 0) & (2 * shared > true_sizes[b])
        counted = 2 * annotated_sizes >= np.bincount(a, shared, len(found_ids))
        a, b, shared = a[matched], b[matched], shared[matched]
        counted[a] = True

        self.found_labels = found_ids[counted & (found_ids > 0)]
        self.true_labels = true_ids[true_ids > 0]
        self.matches = np.stack([true_ids[b], found_ids[a]], axis=1)
        self.ious = shared / (annotated_sizes[a] + true_sizes[b] - shared)


class OverlapScore:
    """Pooled over all the images added."""

    def __init__(self) -> None:
        self._ious, self.found, self.true = [np.empty(0)], 0, 0

    def add(self, overlap: Overlap) -> None:
        self._ious.append(overlap.ious)
        self.found += len(overlap.found_labels)
        self.true += len(overlap.true_labels)

    def f1(self, iou: float = 0.5) -> float:
        """Above an IoU of 0.5, no object can match two."""
        objects = self.found + self.true
        return 2 * int((np.concatenate(self._ious) > iou).sum()) / objects if objects else 1.0

    def seg(self) -> float:
        """The mean IoU of the true objects, with 0 for those unmatched."""
        return float(np.concatenate(self._ious).sum() / max(self.true, 1))
