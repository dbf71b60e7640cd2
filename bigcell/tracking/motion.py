"""The first estimate of how the tissue moves from each frame to the next, before any cell is linked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.alignment import align
from bigcell.tracking.cloud import Cloud, make_cloud, nearest_rows
from bigcell.tracking.correlation import image_flow
from bigcell.tracking.flow import Matches, local_flow
from bigcell.tracking.frames import LONGEST_LINK, Detections, Thumbnail
from bigcell.tracking.vectors import length, median, rows

CANDIDATES = 10  # per track, whatever the search distance


@dataclass(frozen=True)
class Motion:
    """From the rows of `before`, the last frame that held any cell, to a later frame."""

    before: Cloud
    base: NDArray  # (n, 3) displacements, from images, the step before and a rigid fit
    candidates: NDArray  # (n, up to CANDIDATES) rows of the later frame around the predicted position


@dataclass(frozen=True)
class Step:
    t: int
    cloud: Cloud | None  # None for a blank frame
    motion: Motion | None  # None if no earlier frame is within reach


@dataclass
class MotionMemory:
    before: Cloud | None = None  # the last frame that held any cell
    picture: Thumbnail | None = None  # of that frame
    carried: NDArray | None = None  # the flow into it, per frame
    usual_misfit: float = 0.1


def follow_motion(
    frames: Iterable[Detections], memory: MotionMemory | None = None
) -> Iterator[tuple[Step, Matches | None]]:
    """Each frame's step, and a rough matching into it by distance alone."""
    return map(partial(_follow, memory or MotionMemory()), frames)


def _follow(memory: MotionMemory, frame: Detections) -> tuple[Step, Matches | None]:
    if not len(frame.ids):
        return Step(int(frame.t), None, None), None
    before, usual = memory.before, memory.usual_misfit
    cloud = make_cloud(frame, before.first + len(before) if before else 0)
    motion = matches = carried = None
    if before is not None and cloud.t - before.t <= LONGEST_LINK:
        pictures = (memory.picture, frame.thumbnail) if memory.picture and frame.thumbnail else None
        motion, misfit = _first_motion(before, cloud, memory.carried, pictures, usual)
        memory.usual_misfit += (0.5 if misfit < usual else 0.2) * (misfit - usual)
        matches, landings = _match_nearest(motion, cloud)
        carried = _carry_over(cloud, matches, landings) / (cloud.t - before.t)
    memory.before, memory.picture, memory.carried = cloud, frame.thumbnail, carried
    return Step(cloud.t, cloud, motion), matches


def _first_motion(
    before: Cloud,
    after: Cloud,
    carried: NDArray | None,
    pictures: tuple[Thumbnail, Thumbnail] | None,
    usual_misfit: float,
) -> tuple[Motion, float]:
    """The best of the images' flow, no motion and the `carried` flow per frame, aligned. Also its misfit."""
    guesses = [np.zeros_like(before.positions)]
    if carried is not None:
        guesses.append(carried * (after.t - before.t))
    if pictures:
        guesses.insert(0, image_flow(*pictures, before.positions))
    base, misfit = align(before, after, guesses, usual_misfit)
    candidates = nearest_rows(after.tree, before.positions + base, CANDIDATES)[1]
    return Motion(before, base.astype(np.float32), candidates), misfit


def _match_nearest(motion: Motion, after: Cloud) -> tuple[Matches, NDArray]:
    """Alternate between taking the nearest candidate and smoothing the flow. Also gives the rows taken."""
    before, candidates = motion.before, motion.candidates[:, :4]
    moves = (rows(after.positions, candidates) - before.positions[:, None]).astype(np.float32)
    every, flow = np.arange(len(before)), motion.base
    for remaining in (2, 1, 0):
        distances = length(moves - flow[:, None])
        choice = distances.argmin(axis=1)
        landings, distance = candidates[every, choice], distances[every, choice]
        closest = np.full(len(after), np.inf, np.float32)
        np.minimum.at(closest, landings, distance)
        tolerance = 2.5 * median(distance) + 0.01 * before.spacing
        weights = (distance == closest[landings]) / (1 + (distance / tolerance) ** 2) ** 2
        matches = Matches(moves[every, choice], weights, np.zeros_like(weights))
        if remaining:
            flow = local_flow(before, motion.base, matches).near
    return matches, landings


def _carry_over(after: Cloud, matches: Matches, landings: NDArray) -> NDArray:
    """The flow that brought each row of `after` there, as a guess at where it goes next."""
    moves, weights = np.zeros((len(after), 3), np.float32), np.zeros(len(after), np.float32)
    matched = matches.weights > 0
    moves[landings[matched]], weights[landings[matched]] = matches.moves[matched], matches.weights[matched]
    return local_flow(after, np.zeros_like(moves), Matches(moves, weights, np.zeros_like(weights))).wide
