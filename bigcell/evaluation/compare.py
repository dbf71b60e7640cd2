"""Every score that a result and its truth allow."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bigcell.errors import BigcellWarning, InputError
from bigcell.evaluation.annotations import Annotation
from bigcell.evaluation.graphs import Pairs, match_points, score_graphs
from bigcell.evaluation.overlap import Overlap, OverlapScore
from bigcell.progress import progress_bar
from bigcell.store.exchange import from_trackmate
from bigcell.store.geometry import Geometry

_IOUS = (0.5, 0.6, 0.7, 0.8, 0.9)


def compare(result: Annotation, truth: Annotation, within: float, progress: bool) -> dict[str, float]:
    """Over the frames that both have. Masks are matched by overlap, points by distance."""
    frames = range(max(result.frames.start, truth.frames.start), min(result.frames.stop, truth.frames.stop))
    if not frames:
        raise InputError(
            f"The result has the frames {result.frames}, and the truth {truth.frames}. Give a matching pair."
        )
    tracked = result.tracked and truth.tracked
    if result.markers and (truth.markers or truth.outlines):
        scores = _compare_masks(result, truth, frames, tracked, progress)
    elif result.cells is not None and truth.cells is not None and "x" in result.cells and "x" in truth.cells:
        found, true = (cells[cells["t"].isin(frames)] for cells in (result.cells, truth.cells))
        if result.run and not truth.run:
            true = _with_origin(from_trackmate(true, result.run) if truth.from_trackmate else true, result.run, within)
        elif truth.run and result.from_trackmate:
            found = from_trackmate(found, truth.run)
        scores = score_graphs(found, true, match_points(found, true, within), tracked)
    else:
        raise InputError("One side has only masks and the other only points. Run `bigcell track` on the masks first.")
    for name, partner in (("OP_CSB", "DET"), ("OP_CTB", "TRA")):
        if "SEG" in scores and partner in scores:
            scores[name] = (scores["SEG"] + scores[partner]) / 2
    return scores


def _with_origin(points: pd.DataFrame, run: dict[str, Any], within: float) -> pd.DataFrame:
    """Points count from the first voxel if they lie in the movie only when so taken."""
    geometry, shape = Geometry.of(run), run["input"]["shape"][1:]
    t, given, margin = points["t"].to_numpy(), points[list("zyx")].to_numpy(), within / geometry.voxel_size

    def inside(positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        voxels = geometry.to_voxels(t, positions)
        return np.all((voxels > -margin) & (voxels < shape + margin), axis=1)

    moved = given + geometry.origin(t)
    if inside(given).all() or not inside(moved).all():
        return points
    warnings.warn("The true points count from the first voxel, so the movie's origin was added.", BigcellWarning, 4)
    return points.assign(**dict(zip("zyx", moved.T, strict=True)))


def _compare_masks(
    result: Annotation, truth: Annotation, frames: range, tracked: bool, progress: bool
) -> dict[str, float]:
    outlines, overlaps = OverlapScore(), {}
    planes_of: dict[int, list[int | None]] = {}
    for t, plane in truth.outlines:
        planes_of.setdefault(t, []).append(plane)
    with progress_bar("evaluate", len(frames), "frame", progress) as bar:
        for t in frames:
            bar.update()
            if t not in result.markers:
                continue
            found = result.markers[t]()
            if t in truth.markers:
                overlaps[t] = _overlap(found, truth.markers[t](), t)
            for plane in planes_of.get(t, ()):
                reader, part = truth.outlines[t, plane], found if plane is None else found[plane : plane + 1]
                outlines.add(overlaps[t] if reader is truth.markers.get(t) else _overlap(part, reader(), t))
    scores = {}
    if overlaps:
        found_cells = _cells(result, {t: overlap.found_labels for t, overlap in overlaps.items()})
        true_cells = _cells(truth, {t: overlap.true_labels for t, overlap in overlaps.items()})
        scores = score_graphs(found_cells, true_cells, _pairs(found_cells, true_cells, overlaps), tracked)
    if outlines.true:
        scores["SEG"] = outlines.seg()
        if truth.complete:
            scores |= {f"F1 at IoU {iou}": outlines.f1(iou) for iou in _IOUS}
    return scores


def _overlap(found: NDArray[Any], truth: NDArray[Any], t: int) -> Overlap:
    if found.shape != truth.shape:
        raise InputError(
            f"Frame {t} has the shape {found.shape} in the result, but {truth.shape} in the truth. Check --axes."
        )
    return Overlap(found, truth)


def _cells(side: Annotation, labels: dict[int, NDArray[np.int64]]) -> pd.DataFrame:
    """The cells that show in the masks, indexed by frame and label."""
    cells = pd.concat([pd.DataFrame({"t": t, "label": present}) for t, present in labels.items()], ignore_index=True)
    if side.cells is None:
        cells = cells.assign(id=cells.index, parent=-1)
    else:
        cells = cells.merge(side.cells[["t", "label", "id", "parent"]], how="left")
        if cells["id"].isna().any():
            t, label = cells.loc[cells["id"].isna(), ["t", "label"]].iloc[0]
            raise InputError(f"The label {label} of frame {t} is missing from its table of tracks. Add it there.")
    return cells.set_index(["t", "label"], drop=False).rename_axis([None, None])


def _pairs(found: pd.DataFrame, truth: pd.DataFrame, overlaps: dict[int, Overlap]) -> Pairs:
    times = np.concatenate([np.full(len(overlap.ious), t) for t, overlap in overlaps.items()])
    matches = np.concatenate([overlap.matches[np.argsort(overlap.ious)] for overlap in overlaps.values()])
    true_ids, found_ids = (
        cells["id"].reindex(pd.MultiIndex.from_arrays([times, labels])).tolist()
        for cells, labels in zip((truth, found), matches.T, strict=True)
    )
    return list(zip(true_ids, found_ids, strict=True))
