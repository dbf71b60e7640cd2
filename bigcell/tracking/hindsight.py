"""What became of each detection in the next few frames, according to the pass before."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.cloud import Cloud
from bigcell.tracking.history import Arrivals, or_zero
from bigcell.tracking.vectors import best_of_groups, rows

LOOKAHEAD = 3  # frames, for the last pass

Item = TypeVar("Item")


@dataclass(frozen=True)
class Future:
    frames: int  # how many later frames there are to go by
    survived: NDArray  # in how many of them the track is seen
    certainty: NDArray  # of its link into the very next one
    divides_next: NDArray  # probability
    divides_soon: NDArray
    residual: NDArray  # (n, 3) of its next step
    usual_residual: NDArray  # (n, 3) mean of its next steps
    growth: NDArray  # change in log volume over its next step
    usual_volume: NDArray  # mean log volume from now on
    cells: float  # sums over the later frames
    appeared: float
    divided: float


def with_following(items: Iterable[Item], count: int, window: list[Item]) -> Iterator[tuple[Item, list[Item]]]:
    """Each item with the `count` after it, or as many as there are. Items wait their turn in `window`."""
    for item in items:
        window.append(item)
        if len(window) > count:
            yield window.pop(0), list(window)
    while window:
        yield window.pop(0), list(window)


def look_ahead(cloud: Cloud, later: Sequence[tuple[Cloud, Arrivals]]) -> Future:
    """Follow each row through the `later` frames, up to its first division."""
    count = len(cloud)
    survived, steps, certainty, divides_next, divides_soon, growth, gain = np.zeros((7, count), np.float32)
    residual, travelled = np.zeros((2, count, 3), np.float32)
    tips = np.arange(count)  # serial numbers, counted from this frame's first
    for index, (after, arrivals) in enumerate(later):
        linked = np.flatnonzero(arrivals.parents >= cloud.first)
        if not len(linked):
            continue
        parents = arrivals.parents[linked] - cloud.first
        best = best_of_groups(parents, arrivals.certainty[linked], after.first - cloud.first)[tips]
        found, child = best >= 0, linked[best]
        dividing = arrivals.daughter[child] * found
        divides_soon = np.maximum(divides_soon, dividing)
        same = found & (divides_soon < 0.5)
        step = rows(arrivals.residual, child) * same[:, None]
        change = or_zero(after.volume[child] - cloud.volume) * same
        if index == 0:
            certainty, divides_next = arrivals.certainty[child] * found, dividing
            residual, growth = step, change
        survived += found
        steps += same
        travelled += step
        gain += change
        tips = np.where(found, after.first - cloud.first + child, tips)
    return Future(
        frames=len(later),
        survived=survived,
        certainty=certainty,
        divides_next=divides_next,
        divides_soon=divides_soon,
        residual=residual,
        usual_residual=travelled / np.maximum(steps, 1)[:, None],
        growth=growth,
        usual_volume=cloud.volume + gain / (steps + 1),
        cells=sum(len(after) for after, _ in later),
        appeared=sum(float(arrivals.appearing.sum()) for _, arrivals in later),
        divided=sum(float(arrivals.daughter.sum()) for _, arrivals in later) / 2,
    )
