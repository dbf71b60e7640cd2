"""What was found in each frame, as rows of cells.parquet that have no links yet."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.curation.corrections import MISSED, Corrections
from bigcell.curation.matching import thickness_of
from bigcell.pipeline import labelling
from bigcell.store.cells import PLACE, ROW_GROUP, Columns
from bigcell.store.folder import Folder
from bigcell.store.frames import FrameRecord
from bigcell.store.geometry import Geometry
from bigcell.store.measurements import Ruler
from bigcell.tracking.frames import Thumbnail


@dataclass(frozen=True)
class FrameCells:
    t: int
    rows: Columns
    brightness: NDArray[np.float64] | None = None
    thumbnail: Thumbnail | None = None
    field: NDArray[np.float64] | None = None


class SegmentedFrames:
    """Ids count from 1, in order of frame and label. `ready(t)` returns once frame t's labels and record are final."""

    def __init__(self, folder: Folder, run: dict[str, Any], ready: Callable[[int], object]) -> None:
        segmented = run["stages"][labelling.STAGE]["depends_on"]
        self.times = range(*run["frames"])
        self.ruler = Ruler(Geometry.of(run), np.array(segmented["roi"]).T - [[0], [1]])
        self.thickness = thickness_of(run["input"], np.zeros(0))
        self.own_ids = np.zeros(0, np.int64)
        self.imported = not segmented["model"]
        self._records, self._ready = folder.records, ready

    def identity(self, t: int) -> object:
        """Changes whenever what `read` gives may have."""
        self._ready(t)
        geometry = self.ruler.geometry
        return t, self._records.facts(t).get("made"), geometry.origin(t).tolist(), geometry.voxel_size.tolist()

    def read(self, t: int, last_id: int) -> FrameCells:
        record, geometry = self._records.read(t), self.ruler.geometry
        thumbnail = brightness = None
        if record.thumbnail.size:
            origin = tuple((geometry.origin(t) + record.facts["thumbnail_origin"]).tolist())
            thumbnail = Thumbnail(record.thumbnail, tuple(record.facts["thumbnail_voxel_size"]), origin)
            brightness = record.brightness.astype(np.float64)
        rows = self._rows(t, record, last_id, slice(0, len(record.sums)))
        return FrameCells(t, rows, brightness, thumbnail, geometry.to_positions(t, self.ruler.region))

    def untracked(self) -> Iterator[Columns]:
        """Each cell is a track of its own. Large frames come in parts."""
        last_id = 0
        for t in self.times:
            self._ready(t)
            record = self._records.read(t)
            for start in range(0, max(len(record.sums), 1), ROW_GROUP):
                rows = self._rows(t, record, last_id, slice(start, start + ROW_GROUP))
                yield rows | unlinked(len(rows["id"]), False) | {"track": rows["id"]}
            last_id += len(record.sums)

    def _rows(self, t: int, record: FrameRecord, last_id: int, part: slice) -> Columns:
        labels = part.start + 1 + np.arange(len(record.sums[part]))
        measured = self.ruler.columns(t, record.sums[part], record.bounds[part], record.light[part])
        return {"id": last_id + labels, "t": np.full(len(labels), t), "label": labels, **measured}


class PointFrames:
    """The same for a table of points in order of t. Frames without points or missed cells are skipped."""

    def __init__(self, points: pd.DataFrame, corrections: Corrections) -> None:
        self._points = {name: points[name].to_numpy() for name in ("id", "t", *PLACE, "radius")}
        t, missed = self._points["t"], corrections.t[corrections.action == MISSED, 0]
        self.times = np.union1d(t, missed[(missed > t[0]) & (missed < t[-1])]).tolist()
        self.thickness = thickness_of({}, self._points["z"])
        self.own_ids = self._points["id"]

    def identity(self, t: int) -> object:
        digest = hashlib.sha256()
        for values in self.read(t, 0).rows.values():
            digest.update(values.tobytes())
        return t, digest.hexdigest()

    def read(self, t: int, last_id: int) -> FrameCells:
        part = slice(*np.searchsorted(self._points["t"], [t, t + 1]))
        rows = {name: values[part] for name, values in self._points.items()}
        radii = rows.pop("radius")
        volumes = np.pi * radii**2 if self.thickness else 4 / 3 * np.pi * radii**3
        return FrameCells(t, rows | {"label": np.zeros(len(radii), np.int64), "volume": volumes})


Frames = SegmentedFrames | PointFrames


def unlinked(count: int, rejected: bool) -> Columns:
    return {
        "parent": np.full(count, -1),
        "track": np.zeros(count, np.int64),
        "confidence": np.full(count, np.nan, np.float32),
        "rejected": np.full(count, rejected),
    }
