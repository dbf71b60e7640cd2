"""From what was found in each frame to the rows of cells.parquet, tracked or not."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.progress import progress_bar
from bigcell.settings import Settings
from bigcell.store.cells import Columns
from bigcell.store.frames import FrameRecords
from bigcell.tracking.frames import Detections, Thumbnail


@dataclass(frozen=True)
class FrameCells:
    detections: Detections
    labels: NDArray[np.int64]  # 0 where there is no label image
    volumes: NDArray[np.float64]

    def columns(self, **links: NDArray[Any]) -> Columns:
        found = self.detections
        return {
            "id": found.ids,
            "t": np.full(len(found.ids), found.t),
            "label": self.labels,
            **dict(zip("zyx", found.positions.T.copy(), strict=True)),
            "volume": self.volumes,
            **links,
        }


def segmented_cells(records: FrameRecords, frames: range, voxel_size: tuple[float, ...]) -> Iterator[FrameCells]:
    """Ids count from 1, in order of frame and label."""
    last_id = 0
    for t in frames:
        record = records.read(t)
        labels, volumes = np.arange(1, len(record.sums) + 1), record.volumes(voxel_size)
        thumbnail = brightness = None
        if record.thumbnail.size:
            place = (tuple(record.facts[f"thumbnail_{name}"]) for name in ("voxel_size", "origin"))
            thumbnail, brightness = Thumbnail(record.thumbnail, *place), record.brightness.astype(np.float64)
        found = Detections(t, last_id + labels, record.positions(voxel_size), volumes, brightness, thumbnail)
        yield FrameCells(found, labels, volumes)
        last_id += len(labels)


def point_cells(points: pd.DataFrame) -> Iterator[FrameCells]:
    flat, sized = points["z"].nunique() == 1, points["radius"].notna().any()
    for t, rows in points.groupby("t"):
        radii = rows["radius"].to_numpy()
        volumes = np.pi * radii**2 if flat else 4 / 3 * np.pi * radii**3
        found = Detections(int(t), rows["id"].to_numpy(), rows[["z", "y", "x"]].to_numpy(), volumes if sized else None)
        yield FrameCells(found, np.zeros(len(rows), np.int64), volumes)


def untracked_rows(frames: Iterable[FrameCells]) -> Iterator[Columns]:
    """Each cell is a track of its own."""
    for frame in frames:
        ids = frame.detections.ids
        unknown = np.full(len(ids), np.nan, np.float32)
        yield frame.columns(
            parent=np.full(len(ids), -1), track=ids, confidence=unknown, rejected=np.zeros(len(ids), bool)
        )


def tracked_rows(
    frames: Iterable[FrameCells],
    count: int,
    field: NDArray[np.float64] | None,
    settings: Settings,
    gaps: list[float],
    progress: bool,
) -> Iterator[Columns]:
    """Appends each time step's optimality gap to `gaps`."""
    from bigcell.tracking.lineage import link_frames

    waiting: deque[FrameCells] = deque()

    def detections() -> Iterator[Detections]:
        for frame in frames:
            waiting.append(frame)
            yield frame.detections

    linked = link_frames(
        detections(),
        field=field,
        max_distance=settings.max_distance,
        model=settings.tracker,
        hindsight=settings.hindsight,
    )
    with progress_bar("track", count, "frame", progress) as bar:
        for links in linked:
            frame = waiting.popleft()
            gaps.append(links.optimality_gap)
            yield frame.columns(
                parent=links.parents, track=links.tracks, confidence=links.confidence, rejected=links.rejected
            )
            bar.update()
