"""Reads either side of a comparison: a result, a simulation, a challenge folder, masks or points."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.blocks.grid import whole
from bigcell.errors import InputError
from bigcell.movie.lineages import is_trackmate
from bigcell.movie.points import is_table, read_points
from bigcell.movie.sources import open_with
from bigcell.movie.tiff_reader import read_tiff
from bigcell.settings import Settings
from bigcell.simulation.movie import LABELS, TRUTH
from bigcell.store.folder import Folder
from bigcell.store.lazy import renumbered_labels
from bigcell.store.result import Result

Reader = Callable[[], NDArray[Any]]  # Z, Y, X labels


@dataclass(frozen=True)
class Annotation:
    frames: range
    cells: pd.DataFrame | None = None  # id, t and parent; with label, or z, y and x, or both
    markers: Mapping[int, Reader] = field(default_factory=dict)  # by frame: the labels that `cells` names
    outlines: Mapping[tuple[int, int | None], Reader] = field(default_factory=dict)  # by frame and plane
    complete: bool = True  # whether `outlines` holds every nucleus
    tracked: bool = True
    run: dict[str, Any] | None = None  # of a result that has labels
    from_trackmate: bool = False


def read_annotation(source: Any, axes: str | None = None) -> Annotation:
    """`axes` are those of a label movie that declares none."""
    if is_table(source):
        return _points(source)
    if isinstance(source, Result):
        source = source.path
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        if Folder(path).read_run():
            return _result(Result(path))
        if (path / TRUTH).is_file():
            return _simulation(path) if (path / LABELS).is_dir() else _points(path / TRUTH)
        if (path / "res_track.txt").is_file():
            return _submission(path)
        if (path / "man_track.txt").is_file():
            path = path.parent
        if (path / "TRA").is_dir() or (path / "SEG").is_dir():
            return _challenge(path)
    return _masks(source, axes)


def _points(source: Any) -> Annotation:
    cells = read_points(source, with_parents=True)
    drawn = isinstance(source, str | Path) and is_trackmate(Path(source).expanduser())
    if cells.empty:
        raise InputError(f"{source} has no points. Give a row for each cell.")
    return Annotation(range(cells["t"].min(), cells["t"].max() + 1), cells, from_trackmate=drawn)


def _with_masks(frames: range, read: Callable[[int], NDArray[Any]], **rest: Any) -> Annotation:
    readers = {t: partial(read, t) for t in frames}
    return Annotation(frames, markers=readers, outlines={(t, None): reader for t, reader in readers.items()}, **rest)


def _masks(source: Any, axes: str | None) -> Annotation:
    movie = open_with(source, Settings(axes=axes), needs_z_step=False)
    return _with_masks(range(movie.shape[0]), movie.read, tracked=False)


def _simulation(path: Path) -> Annotation:
    movie = open_with(path / LABELS, Settings())
    return _with_masks(range(movie.shape[0]), movie.read, cells=pd.read_csv(path / TRUTH))


def _result(result: Result) -> Annotation:
    cells = result.cells[~result.cells["rejected"]]
    if not result.labels_path.exists():
        return Annotation(range(result.cells["t"].min(), result.cells["t"].max() + 1), cells.drop(columns="label"))
    labels = renumbered_labels(result, "label")[0]
    return _with_masks(
        range(*result.run["frames"]),
        labels.__getitem__,
        cells=cells,
        tracked="track" in result.run["stages"],
        run=result.run,
    )


def _numbered(path: Path, pattern: str) -> dict[tuple[int, ...], Reader]:
    def read(file: Path) -> NDArray[Any]:
        array = read_tiff(file).array
        array.finished_frames(None)  # raises if the file is cut short
        return np.array(array.read(whole(array.shape)), ndmin=3)

    return {tuple(map(int, re.findall(r"\d+", f.stem))): partial(read, f) for f in sorted(path.glob(pattern))}


def _submission(path: Path) -> Annotation:
    masks = {t: reader for (t, *_), reader in _numbered(path, "mask[0-9]*.tif*").items()}
    if not masks or len(masks) <= max(masks):
        raise InputError(f"{path} needs a maskT.tif for every frame from 0. Export it again.")
    return _with_masks(range(len(masks)), lambda t: masks[t](), cells=_challenge_cells(path / "res_track.txt"))


def _challenge(path: Path) -> Annotation:
    markers = {t: reader for (t, *_), reader in _numbered(path, "TRA/man_track[0-9]*.tif*").items()}
    outlines = {
        (t, z[0] if z else None): reader for (t, *z), reader in _numbered(path, "SEG/man_seg*[0-9].tif*").items()
    }
    times = [*markers, *(t for t, _ in outlines)]
    if not times:
        raise InputError(f"{path} has no TRA/man_trackT.tif and no SEG/man_segT.tif. Give a folder such as 01_GT.")
    cells = _challenge_cells(path / "TRA" / "man_track.txt") if markers else None
    return Annotation(
        range(min(times), max(times) + 1), cells, markers, outlines, complete=False, tracked=bool(markers)
    )


def _challenge_cells(path: Path) -> pd.DataFrame:
    try:
        label, begin, end, parent = np.loadtxt(path, np.int64, ndmin=2, encoding="utf-8-sig").T
        lengths = end - begin + 1
        track = np.repeat(np.arange(len(label)), lengths)
        last_ids = pd.Series(np.cumsum(lengths) - 1, label)
        mothers = last_ids.reindex(parent, fill_value=-1).to_numpy()
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Each line holds: label, first frame, last frame, parent."
        ) from None
    ids = np.arange(len(track))
    age = ids - (np.cumsum(lengths) - lengths)[track]
    return pd.DataFrame(
        {
            "id": ids,
            "t": begin[track] + age,
            "label": label[track],
            "parent": np.where(age, ids - 1, mothers[track]),
        }
    )
