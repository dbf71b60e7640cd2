"""The first half of a job: brings a folder's labels up to date, in the background, so that tracking can follow."""

import shutil
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from bigcell.blocks.resources import cores
from bigcell.blocks.scratch import discard
from bigcell.blocks.workers import Workers
from bigcell.errors import BigcellWarning
from bigcell.pipeline.holes import describe_holes
from bigcell.pipeline.imported import import_frame
from bigcell.pipeline.kept import Destination, all_kept, outdated_frames
from bigcell.pipeline.ledger import Ledger
from bigcell.pipeline.plan import Plan
from bigcell.pipeline.segmenting import Segmentation
from bigcell.pipeline.sequence import block_voxels, make_frames
from bigcell.progress import log, say
from bigcell.segmentation.diameter import Sizes, calibration_doubts
from bigcell.settings import Settings
from bigcell.store.folder import Folder
from bigcell.store.labels import LabelStore

STAGE = "segment"
_PROGRESS_SECONDS = 5.0


@contextmanager
def labels_in_progress(
    plan: Plan, described: dict[str, Any], ledger: Ledger, workers: Workers, progress: bool
) -> Iterator[Callable[[int], None]]:
    """Yields a function that returns once a frame is final, and raises if it never will be."""
    destination = _prepare(plan, described, ledger, workers, progress)
    if ledger.is_done(STAGE, plan.depends_on()):
        say("The labels are up to date.", progress)
        discard(destination.scratch)
        yield lambda t: None
    else:
        front = _Front()
        with _torch_threads_restored(), ThreadPoolExecutor(1, "bigcell-labels") as background:
            front.follow(background.submit(_label, plan, destination, ledger, workers, progress, front))
            try:
                front.wait(-1)
                yield front.wait
                front.wait(plan.frames[-1])
            except BaseException:
                workers.stopped.set()
                raise
    for doubt in ledger.run["warnings"]:
        log.warning(doubt)
        warnings.warn(doubt, BigcellWarning, stacklevel=5)


def copy_labels(source: Folder, ledger: Ledger) -> None:
    """From a finished result, so that it can be tracked anew and stay as it is."""
    run = Ledger(source, Settings()).run
    if ledger.run["stages"].get(STAGE) != run["stages"][STAGE]:
        ledger.start_over(run["input"], range(*run["frames"]))
        shutil.copytree(source.labels_path, ledger.folder.labels_path)
        shutil.copytree(source.state_path, ledger.folder.state_path)
        ledger.save(stages={STAGE: run["stages"][STAGE]}, warnings=run["warnings"])
    ledger.save(input=run["input"])


class _Front:
    """How far the frames are final."""

    def __init__(self) -> None:
        self._changed, self._last = threading.Condition(), -2
        self._ended: Future[None] | None = None

    def follow(self, work: Future[None]) -> None:
        work.add_done_callback(self._end)

    def reach(self, t: int) -> None:
        with self._changed:
            self._last = t
            self._changed.notify_all()

    def wait(self, t: int) -> None:
        with self._changed:
            # In short waits, since Windows lets no Ctrl-C through a long one.
            while self._last < t and not self._ended:
                self._changed.wait(1)
        if self._ended:
            self._ended.result()

    def _end(self, work: Future[None]) -> None:
        with self._changed:
            self._ended = work
            self._changed.notify_all()


def _prepare(plan: Plan, described: dict[str, Any], ledger: Ledger, workers: Workers, progress: bool) -> Destination:
    """Clears away all that no longer holds. The stage is left as done only if nothing is left to do."""
    folder, movie, frames = ledger.folder, plan.source.movie, [plan.frames.start, plan.frames.stop]
    scratch, earlier_scratch = folder.scratch(plan.settings.scratch), ledger.scratch()
    if earlier_scratch != scratch:
        discard(earlier_scratch)
        ledger.save(scratch=plan.settings.scratch)
    if ledger.matches(STAGE, plan.depends_on()) and folder.labels_path.exists():
        store = LabelStore.open(folder.labels_path)
    else:
        if ledger.run["stages"]:
            say("The input or the settings have changed, so the labels are made again.", progress)
        discard(scratch)
        ledger.start_over(described, plan.frames)
        store = LabelStore.create(folder.labels_path, movie.shape, movie.voxel_size, movie.calibrated)
    destination = Destination(folder, store, scratch)
    outdated = outdated_frames(plan, destination, workers, progress)
    if outdated or ledger.run["frames"] != frames or not all_kept(plan, folder):
        ledger.reopen(STAGE)
    ledger.save(input=described, frames=frames)
    for t in outdated:
        destination.drop(t)
    return Destination(folder, store.follow(movie.shape[0], movie.origins[0], movie.time_step), scratch)


def _label(
    plan: Plan, destination: Destination, ledger: Ledger, workers: Workers, progress: bool, front: _Front
) -> None:
    store, last = destination.store, plan.frames[-1]
    make = Segmentation(plan, plan.model, store, progress) if plan.model else partial(import_frame, plan.source, store)
    with ledger.stage(STAGE, plan.depends_on()) as record:
        front.reach(-1)
        # The last frame is held back until the warnings are in, which the report needs.
        make_frames(
            plan,
            make,
            destination,
            workers,
            progress,
            lambda t: front.reach(min(t, last - 1)),
            _Progress(ledger, record),
        )
        if plan.model:
            _sum_up(plan, ledger, record, workers)
        record.pop("progress", None)
        discard(destination.scratch)
    front.reach(last)


class _Progress:
    """Keeps run.json fresh enough for `bigcell status`."""

    def __init__(self, ledger: Ledger, record: dict[str, Any]) -> None:
        self._ledger, self._record, self._saved = ledger, record, time.monotonic()
        self._first: tuple[float, float] | None = None

    def __call__(self, share: float) -> None:
        now = time.monotonic()
        if now > self._saved + _PROGRESS_SECONDS:
            # The rate counts from the first save, by when the blocks of an earlier attempt have been passed over.
            self._saved, self._first = now, self._first or (now, share)
            seconds, gained = now - self._first[0], share - self._first[1]
            left = (1 - share) * seconds / gained if gained > 0 else None
            self._record["progress"] = {"share": share, "seconds_left": left}
            self._ledger.save()


@contextmanager
def _torch_threads_restored() -> Iterator[None]:
    """Each block gives torch one thread. A caller who uses torch too gets their own setting back."""
    threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
    try:
        yield
    finally:
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads or cores())


def _sum_up(plan: Plan, ledger: Ledger, record: dict[str, Any], workers: Workers) -> None:
    """What was settled without being asked for, and what is doubtful. A scale holds until the next one listed."""
    movie, records = plan.source.movie, ledger.folder.records
    scales: list[dict[str, Any]] = []
    sizes, devices = [], set()
    for t in plan.frames:
        facts = records.facts(t)
        sizes.append(Sizes(**facts["sizes"]))
        devices.update(facts["devices"])
        if not scales or scales[-1]["diameter"] != facts["diameter"]:
            scales.append({"from_frame": t, "diameter": facts["diameter"], "model_step": facts["model_step"]})
    record["chosen"] = {
        "scales": scales,
        "workers": workers.count,
        "block_voxels": block_voxels(plan.settings, workers.memory),
        "devices": sorted(devices),
    }
    doubts = calibration_doubts(sizes, plan.settings.diameter, movie.voxel_size[0], movie.unit)
    moving_mask = plan.source.mask and plan.source.mask.shape[0] > 1
    ledger.run["warnings"] = doubts + ([] if moving_mask else describe_holes(records, plan.frames, movie.voxel_size))
