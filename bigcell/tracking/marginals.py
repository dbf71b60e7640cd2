"""From the scores of competing events to their probabilities."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bigcell.kernels import kernel

SWEEPS = 10
SCORE_LIMIT = 40.0


def event_probabilities(cover: csr_array, scores: NDArray) -> tuple[NDArray, NDArray]:
    """Scale exp(scores) until the events of each row of `cover` sum to about one (Sinkhorn's method).

    Also gives the divisor of each row in each sweep, from which training retraces the steps.
    """
    weights = np.exp(np.clip(scores, -SCORE_LIMIT, SCORE_LIMIT), dtype=np.float64)
    divisors = np.empty((SWEEPS, cover.shape[0]))
    _balance(cover.indptr, cover.indices, weights, divisors)
    return weights, divisors


@kernel
def _balance(starts: NDArray, events: NDArray, weights: NDArray, divisors: NDArray) -> None:
    for sweep in range(len(divisors)):
        for row in range(len(starts) - 1):
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += weights[events[k]]
            divisors[sweep, row] = total
            scale = 1.0 / total
            for k in range(starts[row], starts[row + 1]):
                weights[events[k]] *= scale
