"""From a stream of detections to a stream of links."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.tracking.frames import LONGEST_LINK, Detections, Links
from bigcell.tracking.hindsight import LOOKAHEAD, with_following
from bigcell.tracking.model import CostModel, load_model
from bigcell.tracking.motion import follow_motion
from bigcell.tracking.passes import Outcome, Pass

PASSES = 3


def link_frames(
    frames: Iterable[Detections],
    *,
    field: NDArray | None = None,
    max_distance: float | None = None,
    model: Path | None = None,
    hindsight: bool = True,
) -> Iterator[Links]:
    """One `Links` for each `Detections`, in order: six frames behind them, or at once without hindsight.

    Frames may be empty and `t` may skip numbers; up to three missed frames are bridged.

    field: (2, 3) lowest and highest corner of the imaged volume, where cells may come and go.
    max_distance: the furthest a cell may be from where the flow would take it, in micrometres.
        By default it follows from the cells' spacing and motion.
    model: a file made by `train_tracker`; by default the shipped one.
    hindsight: whether later frames may settle links and reject false detections.
    """
    if max_distance is not None and not 0 < max_distance < np.inf:
        raise InputError(f"--max-distance must be a positive number of micrometres, not {max_distance}")
    if field is not None and np.shape(field) != (2, 3):
        raise InputError(f"the field must be two corners of z, y, x, not of shape {np.shape(field)}")
    costs = load_model(model)
    drafts = (Outcome(step, matches) for step, matches in follow_motion(_checked(frames)))
    outcomes = run_passes(drafts, [costs] * PASSES, field, max_distance, hindsight)
    return _name_tracks(outcomes, wait=int(hindsight))


def run_passes(
    outcomes: Iterable[Outcome],
    models: list[CostModel],
    field: NDArray | None,
    max_distance: float | None,
    hindsight: bool,
) -> Iterator[Outcome]:
    """Chain one pass for each of `models`. The first has no earlier one to learn the future from."""
    for index, model in enumerate(models):
        last = index == len(models) - 1
        lookahead = 0 if not (hindsight and index) else LOOKAHEAD if last else LOOKAHEAD - 1
        outcomes = Pass(model, field, max_distance, lookahead, last).run(outcomes)
    return iter(outcomes)


def _checked(frames: Iterable[Detections]) -> Iterator[Detections]:
    latest = None
    for frame in frames:
        count = len(frame.ids)
        if latest is not None and frame.t <= latest:
            raise InputError(f"frame {frame.t} comes after frame {latest}; sort the detections by t")
        if count and (np.shape(frame.positions) != (count, 3) or not np.isfinite(frame.positions).all()):
            raise InputError(f"frame {frame.t} needs a finite z, y and x for each of its {count} detections")
        if any(v is not None and np.shape(v) != (count,) for v in (frame.volumes, frame.intensities)):
            raise InputError(f"frame {frame.t} needs one volume and intensity per detection, or none")
        latest = frame.t
        yield frame


def _name_tracks(outcomes: Iterable[Outcome], wait: int) -> Iterator[Links]:
    """Turn serial numbers into ids, number the tracks, and put the rows back in the caller's order.

    An only child starts a new track too if her sister turns up in the `wait` frames after.
    """
    recent: deque[tuple[int, NDArray, NDArray]] = deque(maxlen=LONGEST_LINK)  # first serial, ids, tracks
    tracks_so_far = 0
    for outcome, following in with_following(outcomes, wait):
        cloud, arrivals, rejected = outcome.step.cloud, outcome.arrivals, outcome.rejected
        if cloud is None or arrivals is None or rejected is None:
            none = np.zeros(0, np.int64)
            yield Links(outcome.step.t, none, none, none.astype(np.float32), none.astype(bool), 0.0)
            continue
        parents, tracks = np.full(len(cloud), -1, np.int64), np.zeros(len(cloud), np.int64)
        late = [o.arrivals.parents[o.arrivals.parents < cloud.first] for o in following if o.arrivals]
        for first, ids, earlier_tracks in recent:
            children = np.flatnonzero((arrivals.parents >= first) & (arrivals.parents < first + len(ids)))
            row = arrivals.parents[children] - first
            parents[children] = ids[row]
            earlier_tracks[row[np.isin(arrivals.parents[children], late)]] = 0
            tracks[children] = earlier_tracks[row] * (np.bincount(row)[row] == 1)
        back = np.empty_like(cloud.order)
        back[cloud.order] = np.arange(len(cloud))
        new = back[((tracks == 0) & ~rejected)[back]]
        tracks[new] = tracks_so_far + 1 + np.arange(len(new))
        tracks_so_far += len(new)
        recent.append((cloud.first, cloud.ids, tracks))
        confidence = np.where(parents == -1, np.float32(np.nan), arrivals.certainty)
        yield Links(cloud.t, parents[back], tracks[back], confidence[back], rejected[back], outcome.optimality_gap)
