"""The second half of a job: brings a folder's table, graph and report up to date."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from dask.system import CPU_COUNT

from bigcell.movie.movie import Movie
from bigcell.pipeline import labelling
from bigcell.pipeline.ledger import Ledger
from bigcell.pipeline.tables import FrameCells, point_cells, segmented_cells, tracked_rows, untracked_rows
from bigcell.progress import say
from bigcell.repair.mend import Mender
from bigcell.settings import Settings
from bigcell.store.cells import Columns, write_cells
from bigcell.store.folder import Folder, remove
from bigcell.store.labels import LabelStore
from bigcell.store.patches import Patches
from bigcell.tracking.model import SHIPPED_MODEL
from bigcell.version import __version__

STAGE = "track"
# Gives each frame's rows; notes what it did in the stage's record, and each step's optimality gap in the list.
Rows = Callable[[dict[str, Any], list[float]], Iterator[Columns]]


def leave_untracked(ledger: Ledger) -> None:
    """A finished result stays as it is, tracks included. Any other gets a table without links."""
    folder = ledger.folder
    if not (ledger.run["finished"] and folder.cells_path.exists()):
        ledger.run["stages"].pop(STAGE, None)
        ledger.save(finished=False)
        remove(folder.report_path, folder.graph_path)
        with _unpatched(folder, None):
            write_cells(folder.cells_path, untracked_rows(_cells_of(ledger)))
        ledger.save(finished=True)


def link_labels(
    ledger: Ledger,
    settings: Settings,
    movie: Movie | None,
    progress: bool,
    ready: Callable[[int], object] = lambda t: None,
) -> None:
    """`movie` is for the report's picture. `ready(t)` returns once frame t's labels and record are final."""
    for t in range(*ledger.run["frames"]):
        ready(t)
    folder, frames, voxel_size = ledger.folder, range(*ledger.run["frames"]), ledger.run["input"]["voxel_size"]
    segmented = ledger.run["stages"][labelling.STAGE]["depends_on"]
    field = (np.array(segmented["roi"]).T - [[0], [1]]) * np.array(voxel_size)

    def rows(record: dict[str, Any], gaps: list[float]) -> Iterator[Columns]:
        with _unpatched(folder, settings.workers) as patches:
            tracked = tracked_rows(_cells_of(ledger), len(frames), field, settings, gaps, progress)
            # Another tool's labels are the user's to keep as they are.
            if settings.hindsight and segmented["model"]:
                mender = Mender(patches, voxel_size, 1 + sum(map(folder.records.count, frames)))
                yield from mender.mend(tracked)
                record["mended"] = {"joined": mender.joined, "split": mender.split}
            else:
                yield from tracked

    _link(ledger, settings, rows, movie, progress)


def link_points(ledger: Ledger, points: pd.DataFrame, settings: Settings, progress: bool) -> None:
    def rows(record: dict[str, Any], gaps: list[float]) -> Iterator[Columns]:
        return tracked_rows(point_cells(points), points["t"].nunique(), None, settings, gaps, progress)

    _link(ledger, settings, rows, None, progress)


def _cells_of(ledger: Ledger) -> Iterable[FrameCells]:
    return segmented_cells(ledger.folder.records, range(*ledger.run["frames"]), ledger.run["input"]["voxel_size"])


@contextmanager
def _unpatched(folder: Folder, workers: int | None) -> Iterator[Patches]:
    """Restores the labels to what segmentation found, so that no earlier tracking shows in the next."""
    with ThreadPoolExecutor(workers or CPU_COUNT) as pool:
        patches = Patches(LabelStore.open(folder.labels_path), folder.patches_path, pool.map)
        patches.undo_all()
        yield patches


def _link(ledger: Ledger, settings: Settings, rows: Rows, movie: Movie | None, progress: bool) -> None:
    folder = ledger.folder
    depends_on = {
        "version": __version__,
        "max_distance": settings.max_distance,
        "hindsight": settings.hindsight,
        "tracker": hashlib.sha256((settings.tracker or SHIPPED_MODEL).read_bytes()).hexdigest(),
    }
    if ledger.is_done(STAGE, depends_on) and folder.cells_path.exists() and folder.graph_path.exists():
        say("The tracks are up to date.", progress)
    else:
        from bigcell.exports.geff import write_geff

        with ledger.stage(STAGE, depends_on) as record:
            remove(folder.report_path, folder.graph_path, folder.cells_path)
            gaps: list[float] = []
            write_cells(folder.cells_path, rows(record, gaps))
            record |= {"steps_not_proven_optimal": int(np.count_nonzero(gaps)), "largest_optimality_gap": max(gaps)}
            write_geff(folder.graph_path, folder, ledger.run)
        if any(gaps):
            say(f"{np.count_nonzero(gaps)} steps are valid but not proven optimal (gap {max(gaps):.3g}).", progress)
    if not folder.report_path.exists():
        from bigcell.report.page import write_report

        write_report(folder, ledger.run, movie)
    ledger.save(finished=True)
