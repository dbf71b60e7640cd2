"""What goes into the tracker and what comes out. Positions are z, y, x in micrometres; z is 0 in 2D."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LONGEST_LINK = 4  # in frames: a link bridges at most three missed ones


@dataclass(frozen=True)
class Thumbnail:
    """A coarse picture of a frame, with voxels about a third of a nucleus wide and background near 0."""

    image: NDArray[np.uint8]  # Z, Y, X
    voxel_size: tuple[float, float, float]
    origin: tuple[float, float, float]  # position of the centre of voxel 0, 0, 0


@dataclass(frozen=True)
class Rules:
    """What the user has decided about one frame, as ids. They must not contradict each other."""

    links: NDArray[np.int64]  # (n, 2): a parent at most LONGEST_LINK frames earlier, and her child in this frame
    barred: NDArray[np.int64]  # (n, 2): the same, never to be linked
    parentless: NDArray[np.int64]
    waiting: NDArray[np.int64]  # cells of earlier frames that are given a child in a later one
    cells: NDArray[np.int64]  # not to be rejected; includes this frame's end of every given link


@dataclass(frozen=True)
class Detections:
    """The cells found in one frame."""

    t: int
    ids: NDArray[np.int64]  # unique over the movie, never -1
    positions: NDArray[np.float64]  # (n, 3)
    volumes: NDArray[np.float64] | None = None  # cubic micrometres (any multiple of area in 2D), or NaN
    intensities: NDArray[np.float64] | None = None  # mean brightness
    thumbnail: Thumbnail | None = None
    field: NDArray[np.float64] | None = None  # (2, 3) corners of what was imaged, if the stage moves
    rules: Rules | None = None


@dataclass(frozen=True)
class Links:
    """Where the cells of one frame come from, in the rows of its `Detections`."""

    t: int
    parents: NDArray[np.int64]  # an id in an earlier frame, or -1
    tracks: NDArray[np.int64]  # from 1, and 0 if rejected; daughters start new tracks, gaps do not
    confidence: NDArray[np.float32]  # probability that the parent is right; NaN without one
    rejected: NDArray[np.bool_]
    optimality_gap: float  # how far the step's cost may be above the best, in nats; 0 when proven optimal
