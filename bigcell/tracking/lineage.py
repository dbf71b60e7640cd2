"""From a stream of detections to a stream of links."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.tracking.frames import Detections, Links
from bigcell.tracking.hindsight import LOOKAHEAD, with_following
from bigcell.tracking.model import CostModel, load_model
from bigcell.tracking.motion import MotionMemory, follow_motion
from bigcell.tracking.naming import TrackNamer
from bigcell.tracking.passes import Outcome, Pass, PassMemory

PASSES = 3


@dataclass
class TrackerMemory:
    """Whenever the tracker asks for a frame, this is all that it knows. With a copy, another goes on from there."""

    motion: MotionMemory = field(default_factory=MotionMemory)
    passes: list[PassMemory] = field(default_factory=lambda: [PassMemory() for _ in range(PASSES)])
    namer: TrackNamer = field(default_factory=TrackNamer)


def link_frames(
    frames: Iterable[Detections],
    *,
    field: NDArray | None = None,
    max_distance: float | None = None,
    model: Path | None = None,
    hindsight: bool = True,
    memory: TrackerMemory | None = None,
) -> Iterator[Links]:
    """One `Links` for each `Detections`, in order: six frames behind them, or at once without hindsight.

    Frames may be empty and `t` may skip numbers; up to three missed frames are bridged.

    field: (2, 3) lowest and highest corner of the imaged volume, where cells may come and go.
    max_distance: the furthest a cell may be from where the flow would take it, in micrometres.
        By default it follows from the cells' spacing and motion.
    model: a file made by `train_tracker`; by default the shipped one.
    hindsight: whether later frames may settle links and reject false detections.
    memory: of the frames before these. It is kept up to date.
    """
    if max_distance is not None and not 0 < max_distance < np.inf:
        raise InputError(f"--max-distance must be a positive number of micrometres, not {max_distance}")
    if field is not None and np.shape(field) != (2, 3):
        raise InputError(f"the field must be two corners of z, y, x, not of shape {np.shape(field)}")
    costs, memory = load_model(model), memory or TrackerMemory()
    drafts = (Outcome(step, matches) for step, matches in follow_motion(_checked(frames), memory.motion))
    outcomes = run_passes(drafts, [costs] * PASSES, field, max_distance, hindsight, memory.passes)
    return starmap(memory.namer.links, with_following(outcomes, int(hindsight), memory.namer.waiting))


def run_passes(
    outcomes: Iterable[Outcome],
    models: list[CostModel],
    field: NDArray | None,
    max_distance: float | None,
    hindsight: bool,
    memories: list[PassMemory] | None = None,
) -> Iterator[Outcome]:
    """Chain one pass for each of `models`. The first has no earlier one to learn the future from."""
    for index, model in enumerate(models):
        last = index == len(models) - 1
        lookahead = 0 if not (hindsight and index) else LOOKAHEAD if last else LOOKAHEAD - 1
        memory = memories[index] if memories else PassMemory()
        outcomes = Pass(model, field, max_distance, lookahead, last, memory).run(outcomes)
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
