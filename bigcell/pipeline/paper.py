"""Tracking with `--preset paper`: what it refuses, and what it is given to look at."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.blocks.resources import cores
from bigcell.curation.corrections import Corrections
from bigcell.curation.matching import thickness_of
from bigcell.errors import BigcellWarning, InputError
from bigcell.movie.marks import open_markers, read_marked_points
from bigcell.movie.movie import Movie
from bigcell.movie.points import is_table
from bigcell.pipeline.tables import FrameCells, Frames, SegmentedFrames
from bigcell.settings import Settings, flag
from bigcell.store.patches import Patches
from bigcell.tracking.paper.lineage import Frame, PaperMemory, link_frames
from bigcell.tracking.paper.marks import at_points, under_markers
from bigcell.tracking.paper.scenes import LabelScene, PointScene, Scene

REGION, FLAT_REGION = (100, 100, 100), (1, 150, 150)
_MOST_VOXELS, _LONGEST_EDGE = 256**3, 10**6


def check(settings: Settings, corrections: Corrections, source: dict[str, Any], points: pd.DataFrame | None) -> None:
    """`source` is run.json's input."""
    for name, given in {"tracker": settings.tracker, "hindsight": not settings.hindsight}.items():
        if given:
            raise InputError(f"The paper's tracker has fixed rules. Leave out {flag(name)}, or --preset paper.")
    if len(corrections):
        raise InputError(
            "The paper's tracker cannot follow corrections. Leave out --preset paper, "
            "or else leave out --corrections and move kept-corrections.csv out of the result."
        )
    if points is not None and not (points["radius"] > 0).all():
        raise InputError(
            "The paper's tracker finds divisions by volume. Give each point a radius above 0, or leave out --preset."
        )
    thickness = thickness_of(source, np.zeros(0) if points is None else points["z"].to_numpy())
    region = _region(settings, source, thickness)
    if region.max() > _LONGEST_EDGE or (
        points is None and np.minimum(region, source["shape"][1:]).prod() > _MOST_VOXELS
    ):
        raise InputError(
            f"--max-distance {settings.max_distance:g} makes each track's region larger than 256 x 256 x 256 voxels. "
            "Give a smaller one."
        )
    if is_table(settings.marked):
        read_marked_points(settings.marked, bool(thickness))
    elif settings.marked is not None:
        if points is not None:
            raise InputError("A table of points has no frame for an image to mark. Give --marked a table of z, y, x.")
        open_markers(settings.marked, source["shape"][1:])


class PaperTracker:
    """Making one waits for the first frame, if cells are marked in it."""

    remembered, mends = (PaperMemory,), False

    def __init__(
        self, settings: Settings, source: dict[str, Any], frames: Frames, patches: Patches | None, movie: Movie | None
    ) -> None:
        region, dimensions = _region(settings, source, frames.thickness), 2 if frames.thickness else 3
        self._scene: Scene = PointScene(region, dimensions)
        movement = None
        if isinstance(frames, SegmentedFrames) and patches:
            image, threads = movie.read if movie else None, settings.workers or cores()
            self._scene = LabelScene(patches, frames.ruler, image, region.astype(np.int64), dimensions, threads)
            movement = "image" if movie else "labels"
            if not movie and not frames.imported:
                _warn(f"The movie ({source['name']}) cannot be opened again, so movement is estimated from the labels.")
        self._marked = None if settings.marked is None else _marked_rows(settings.marked, frames, self._scene)
        self.depends_on = {
            "preset": "paper",
            "region": region.tolist(),
            "movement": movement,
            "marked": None if self._marked is None else hashlib.sha256(self._marked.tobytes()).hexdigest(),
        }

    def start(self) -> PaperMemory:
        return PaperMemory()

    def rows(self, found: Iterable[FrameCells], memory: PaperMemory) -> Iterator[Frame]:
        return link_frames(((frame.t, frame.rows) for frame in found), self._scene, self._marked, memory)

    def summary(self, memory: PaperMemory) -> dict[str, Any]:
        return {}


def _region(settings: Settings, source: dict[str, Any], thickness: float | None) -> NDArray[np.float64]:
    """The edges of each track's region, in voxels or in a table's own unit."""
    if not settings.max_distance:
        return np.array(FLAT_REGION if thickness else REGION, np.float64)
    edges = np.full(3, 2 * settings.max_distance)
    if "voxel_size" in source:
        edges = np.rint(edges / source["voxel_size"]).clip(1)
    edges[0] = min(1, edges[1]) if thickness else edges[0]
    return edges


def _marked_rows(marked: Any, frames: Frames, scene: Scene) -> NDArray[np.int64]:
    t, name = frames.times[0], marked if isinstance(marked, str | Path) else "--marked"
    frames.identity(t)  # waits for it
    if is_table(marked):
        points = read_marked_points(marked, scene.dimensions == 2, t)
        rows = at_points(t, points, scene.objects(t, frames.read(t, 0).rows), scene)
    else:
        assert isinstance(scene, LabelScene)
        markers = open_markers(marked, scene.patches.store.levels[0].shape[1:])
        rows = under_markers((markers.read(0, box), labels) for box, labels in scene.blocks(t))
    if not (rows >= 0).any():
        raise InputError(f"{name} marks no cell of frame {t}, the first. Mark that frame; points are in micrometres.")
    if missed := int((rows < 0).sum()):
        _warn(f"{missed} of the {len(rows)} marks in {name} lie on no cell of frame {t}, and start no track.")
    return np.unique(rows[rows >= 0])


def _warn(message: str) -> None:
    warnings.warn(message, BigcellWarning, stacklevel=7)
