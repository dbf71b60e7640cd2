"""The second half of a job: brings a folder's table, graph and report up to date."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from bigcell.curation.corrections import Corrections, listed
from bigcell.errors import BigcellWarning, InputError
from bigcell.movie.movie import Movie
from bigcell.movie.sources import reopen
from bigcell.pipeline.checkpoints import Checkpoints
from bigcell.pipeline.ledger import Ledger
from bigcell.pipeline.tables import FrameCells, Frames, PointFrames, SegmentedFrames
from bigcell.progress import progress_bar, say
from bigcell.settings import Settings
from bigcell.store.cells import as_table, write_cells
from bigcell.store.folder import Folder, remove
from bigcell.store.labels import LabelStore
from bigcell.store.patches import Patches
from bigcell.tracking.model import SHIPPED_MODEL, load_model
from bigcell.version import __version__

if TYPE_CHECKING:
    from bigcell.pipeline.paper import PaperTracker
    from bigcell.pipeline.tracked import LearnedTracker

STAGE = "track"


def check_tracker(
    settings: Settings, corrections: Corrections, source: dict[str, Any], points: pd.DataFrame | None = None
) -> None:
    """Raises whatever is wrong with the options of tracking, and writes nothing. `source` is run.json's input."""
    if settings.preset:
        from bigcell.pipeline import paper

        paper.check(settings, corrections, source, points)
    elif settings.marked is not None:
        raise InputError("Only the paper's tracker follows marked cells. Add --preset paper, or leave out --marked.")
    else:
        load_model(settings.tracker)


def frames_tracked(folder: Folder) -> int:
    """As of the last checkpoint."""
    return Checkpoints(folder).tracked


def leave_untracked(ledger: Ledger) -> None:
    """Tracks that were made from these very labels stay. Otherwise the table has no links."""
    folder, frames = ledger.folder, SegmentedFrames(ledger.folder, ledger.run, lambda t: None)
    job = _Job(ledger, ledger.run["stages"].get(STAGE, {}).get("depends_on", {}), frames)
    if not (job.is_current() and folder.report_path.exists()):
        ledger.save(finished=False, stages={name: r for name, r in ledger.run["stages"].items() if name != STAGE})
        _remove_outputs(folder)
        job.checkpoints.clear()
        patches = _patches(folder)
        for t in frames.times:
            patches.put(t, None)
        write_cells(folder.cells_path, map(as_table, frames.untracked()))
    ledger.save(finished=True)


def link_labels(
    ledger: Ledger,
    settings: Settings,
    movie: Movie | None,
    progress: bool,
    ready: Callable[[int], object] = lambda t: None,
    corrections: Corrections | None = None,
) -> None:
    """`movie` is the image, if it is open. `ready(t)` returns once frame t's labels and record are final."""
    folder = ledger.folder

    def wait_for(t: int) -> None:
        if not folder.records.has(t):  # it is being made anew
            _remove_outputs(folder)
        ready(t)

    frames = SegmentedFrames(folder, ledger.run, wait_for)
    if movie is None and not frames.imported:
        movie = reopen(ledger.run["input"])
    _link(ledger, settings, frames, corrections or Corrections.none(), movie, progress)


def link_points(
    ledger: Ledger, points: pd.DataFrame, settings: Settings, progress: bool, corrections: Corrections | None = None
) -> None:
    corrections = corrections or Corrections.none()
    _link(ledger, settings, PointFrames(points, corrections), corrections, None, progress)


def _link(
    ledger: Ledger, settings: Settings, frames: Frames, corrections: Corrections, movie: Movie | None, progress: bool
) -> None:
    folder = ledger.folder
    patches = _patches(folder) if isinstance(frames, SegmentedFrames) else None
    paper = None
    if settings.preset:
        from bigcell.pipeline.paper import PaperTracker

        paper = PaperTracker(settings, ledger.run["input"], frames, patches, movie)
    depends_on = {"version": __version__} | (paper.depends_on if paper else _learned_depends_on(settings, corrections))
    corrections.keep_in(folder.corrections_path)
    job = _Job(ledger, depends_on, frames)
    if job.is_current():
        say("The tracks are up to date.", progress)
    else:
        from bigcell.exports.geff import write_geff
        from bigcell.pipeline.tracked import LearnedTracker

        with ledger.stage(STAGE, job.depends_on) as record:
            _remove_outputs(folder)
            record |= job.track(
                paper or LearnedTracker(settings, corrections, frames, patches, movie), patches, progress
            )
            write_cells(folder.cells_path, job.checkpoints.log.tables())
            write_geff(folder.graph_path, folder, ledger.run)
        if steps := record["steps_not_proven_optimal"]:
            gap = record["largest_optimality_gap"]
            say(f"{steps} steps are valid but not proven optimal (gap {gap:.3g}).", progress)
    if not folder.report_path.exists():
        from bigcell.report.page import write_report

        write_report(folder, ledger.run, movie)
    ledger.save(finished=True)
    if len(corrections):
        unused = ledger.run["stages"][STAGE]["corrections"]["unused"]
        say(f"corrections {len(corrections) - len(unused)} in force, kept in {folder.corrections_path}", progress)
        if unused:
            warnings.warn(f"Some corrections were not used:{listed(unused)}", BigcellWarning, stacklevel=5)


def _learned_depends_on(settings: Settings, corrections: Corrections) -> dict[str, Any]:
    return {
        "max_distance": settings.max_distance,
        "hindsight": settings.hindsight,
        "tracker": hashlib.sha256((settings.tracker or SHIPPED_MODEL).read_bytes()).hexdigest(),
        "corrections": corrections.digest(),
    }


class _Job:
    """Tracking these frames with the settings that `depends_on` sums up, in the light of what was tracked before."""

    def __init__(self, ledger: Ledger, depends_on: dict[str, Any], frames: Frames) -> None:
        self._ledger, self._frames, self._unchanged = ledger, frames, 0
        self.depends_on = depends_on | {"time_step": ledger.run["input"].get("time_step")}
        self.checkpoints = Checkpoints(ledger.folder)

    def is_current(self) -> bool:
        """Whether the table and the graph are. Waits for no frame beyond the first that has changed."""
        ledger, folder, times = self._ledger, self._ledger.folder, self._frames.times
        done = ledger.is_done(STAGE, self.depends_on) and len(self.checkpoints.stamps) == len(times)
        if not done and STAGE in ledger.run["stages"]:
            ledger.reopen(STAGE)
            _remove_outputs(folder)
        self._unchanged = self.checkpoints.unchanged(map(self._stamp, times))
        return done and self._unchanged == len(times) and folder.cells_path.exists() and folder.graph_path.exists()

    def track(
        self, tracker: "LearnedTracker | PaperTracker", patches: Patches | None, progress: bool
    ) -> dict[str, Any]:
        """Fills the log of rows and patches the labels. Gives what there is to note in run.json."""
        frames, checkpoints = self._frames, self.checkpoints
        memory: Any = checkpoints.resume(self._unchanged, tracker.remembered) or tracker.start()
        tracked = checkpoints.tracked

        def found() -> Iterator[FrameCells]:
            for t in frames.times[len(checkpoints.stamps) :]:
                checkpoints.stamps.append(self._stamp(t))
                self._ledger.check_held()
                frame = frames.read(t, memory.last_id)
                memory.last_id += len(frame.rows["id"])
                yield frame
                # The stream asks for another frame only when it has given out all that it can.
                checkpoints.save_if_due(memory, tracked)

        with progress_bar("track", len(frames.times), "frame", progress, tracked) as bar:
            for t, rows in tracker.rows(found(), memory):
                if patches and not tracker.mends:
                    patches.put(t, None)
                checkpoints.log.append(rows)
                tracked += 1
                bar.update()
        checkpoints.note(tracked)
        return {
            "steps_not_proven_optimal": memory.steps_not_proven_optimal,
            "largest_optimality_gap": memory.largest_optimality_gap,
            **tracker.summary(memory),
        }

    def _stamp(self, t: int) -> int:
        # The time step shows only in the graph and the report.
        text = json.dumps([self.depends_on | {"time_step": None}, self._frames.identity(t)], sort_keys=True)
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def _remove_outputs(folder: Folder) -> None:
    remove(folder.report_path, folder.graph_path, folder.cells_path)


def _patches(folder: Folder) -> Patches:
    return Patches(LabelStore.open(folder.labels_path), folder.patches_path)
