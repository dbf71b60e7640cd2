"""`run`, `segment` and `track`."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from dask.base import tokenize

from bigcell.curation.intake import gather
from bigcell.errors import InputError
from bigcell.movie.points import is_table, read_points
from bigcell.movie.positions import ALL
from bigcell.movie.sources import open_with
from bigcell.pipeline import labelling, linking
from bigcell.pipeline.attempt import attempt
from bigcell.pipeline.deployment import Deployment
from bigcell.pipeline.forecast import check_disk
from bigcell.pipeline.ledger import Ledger, check_apart, describe_input
from bigcell.pipeline.plan import Plan
from bigcell.pipeline.positions import for_each_position
from bigcell.progress import say
from bigcell.settings import PathLike, Settings
from bigcell.store.folder import Folder
from bigcell.store.result import Result
from bigcell.tracking.frames import LONGEST_LINK


def run(movie: Any, out: PathLike, *, progress: bool = True, **options: Any) -> Result:
    """Segment and track `movie`, and write the result folder `out`. The same call again resumes.

    Parameters
    ----------
    movie : path, `Movie`, or NumPy, zarr or Dask array
        See `open_movie`.
    out : path
        A new or empty folder, or an earlier result of the same movie.
    progress : bool
        Whether to print what was understood, and progress bars.
    **options
        Those of the command, such as ``voxel_size=(2, 0.26, 0.26)``, ``diameter=7`` or ``frames=(0, 10)``.

    Returns
    -------
    Result
        With ``position="all"``, a dict of them by the positions' names.

    Raises
    ------
    InputError
        For bad input, before anything is written.
    """
    return _label(movie, out, Settings.of(options), progress, tracking=True)


def segment(movie: Any, out: PathLike, *, progress: bool = True, **options: Any) -> Result:
    """Like `run`, but writes only the labels and the cell table, in which no cell has a parent."""
    return _label(movie, out, Settings.of(options), progress, tracking=False)


def track(source: Any, out: PathLike, *, progress: bool = True, **options: Any) -> Result:
    """Track a result folder (`out` may be the same), a label movie, or a table of points.

    A table is a file or a DataFrame with id, t, z, y, x and optionally radius. Arguments are as for `run`.
    """
    settings, folder = Settings.of(options), Folder(out)
    if is_table(source):
        return _track_points(source, folder, settings, progress)
    if isinstance(source, Result) or (isinstance(source, str | os.PathLike) and Folder(source).read_run()):
        return _track_result(Folder(source.path if isinstance(source, Result) else source), folder, settings, progress)
    return _label(source, out, settings, progress, tracking=True, labelled=True)


def _label(
    movie: Any, out: PathLike, settings: Settings, progress: bool, tracking: bool, labelled: bool = False
) -> Any:
    if settings.position == ALL:
        return for_each_position(
            movie, out, settings, progress, lambda folder, one: _label(movie, folder, one, progress, tracking, labelled)
        )
    plan, folder = Plan.of(open_with(movie, settings), settings, labelled), Folder(out)
    movie = plan.source.movie
    if not tracking and (settings.corrections or settings.marked is not None):
        raise InputError("Corrections and marks are for tracking. Give them to `run` or `track`.")
    for source in filter(None, (movie, plan.source.mask)):
        check_apart(folder, source)
    folder.check_usable()
    described, earlier = describe_input(movie), Ledger(folder, settings)
    earlier.check_same_source(described)
    corrections = gather(settings.corrections, folder, progress=progress) if tracking else None
    if corrections is not None:
        linking.check_tracker(settings, corrections, described)
    with ExitStack() as stack:
        deployment = Deployment(plan, stack)
        say("\n".join(movie.describe()), progress)
        check_disk(plan, earlier, labelling.STAGE)
        ledger = stack.enter_context(attempt(folder, settings))
        workers = stack.enter_context(deployment.workers(ledger, progress))
        with labelling.labels_in_progress(deployment.plan, described, ledger, workers, progress) as ready:
            if tracking:
                linking.link_labels(ledger, settings, None if labelled else movie, progress, ready, corrections)
        if not tracking:
            linking.leave_untracked(ledger)
    return Result(out)


def _track_result(source: Folder, folder: Folder, settings: Settings, progress: bool) -> Result:
    before = Ledger(source, settings).run
    if not before["stages"].get(labelling.STAGE, {}).get("done"):
        raise InputError(f"{source.path} holds no finished labels. Finish its run, or track its table of points.")
    for name in ("frames", "voxel_size", "axes", "channel", "position"):
        if getattr(settings, name):
            raise InputError(f"The {name.replace('_', ' ')} of a result cannot be changed. Leave that option out.")
    if folder.path != source.path and folder.path.is_relative_to(source.path):
        raise InputError(
            f"OUT ({folder.path}) lies inside the input. Give the result itself, or a folder apart from it."
        )
    Ledger(folder, settings).check_same_source(before["input"])
    corrections = gather(settings.corrections, folder, progress=progress, source=source)
    linking.check_tracker(settings, corrections, before["input"])
    with attempt(folder, settings) as ledger:
        labelling.copy_labels(source, ledger)
        linking.link_labels(ledger, settings, None, progress, corrections=corrections)
    return Result(folder.path)


def _track_points(source: Any, folder: Folder, settings: Settings, progress: bool) -> Result:
    name = "the table" if isinstance(source, pd.DataFrame) else str(Path(source).expanduser().resolve())
    if name == str(folder.cells_path):
        raise InputError(f"{name} would be overwritten. Give another OUT, or track the folder itself.")
    if settings.voxel_size:
        raise InputError(
            "A table's positions must be in micrometres already. Convert them, and leave out --voxel-size."
        )
    points = read_points(source, frames=settings.frames)
    if points.empty:
        raise InputError(
            f"{name} has no points{' in those --frames' * bool(settings.frames)}. Give a row for each cell."
        )
    described = {"name": name, "fingerprint": tokenize(points), "calibrated": True}
    Ledger(folder, settings).check_same_source(described)
    times = points["t"].unique()
    if len(times) > 1 and np.diff(times).min() > LONGEST_LINK:
        raise InputError(
            f"In {name}, t goes {times[0]}, {times[1]}, and links span at most {LONGEST_LINK}. "
            "Number the frames 0, 1, 2 and so on."
        )
    say(f"points      {len(points)} in {len(times)} frames, from {name}", progress)
    corrections = gather(settings.corrections, folder, progress=progress, points=points)
    linking.check_tracker(settings, corrections, described, points)
    with attempt(folder, settings) as ledger:
        if labelling.STAGE in ledger.run["stages"] or "input" not in ledger.run:
            ledger.start_over(described, None)
        elif ledger.run["input"] != described:  # the tracker keeps what it made of the frames that are the same
            ledger.save(input=described, finished=False)
        linking.link_points(ledger, points, settings, progress, corrections)
    return Result(folder.path)
