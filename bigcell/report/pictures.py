"""The report's pictures."""

from typing import Any

import numpy as np
import pandas as pd
import zarr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bigcell.blocks.grid import behind
from bigcell.movie.movie import Movie
from bigcell.overlay import outlined
from bigcell.store.folder import Folder

_WIDEST = 512  # pixels
_ORANGE = (1, 0.6, 0)


def draw_counts(counts: pd.Series) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(counts.index, counts, marker="o" if len(counts) < 60 else None)
    axes.set(xlabel="frame", ylabel="cells", ylim=(0, 1.1 * max(counts.max(), 1)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def draw_overlay(folder: Folder, run: dict[str, Any], cells: pd.DataFrame, movie: Movie | None) -> Figure | None:
    """Sections through the cell nearest the middle of the middle frame.

    Without the movie at hand, the outlines lie on the frame's stored thumbnail.
    """
    if cells.empty or not folder.labels_path.exists():
        return None
    t = int(cells["t"].quantile(0.5, interpolation="nearest"))
    voxel_size = np.array(run["input"]["voxel_size"])
    points = cells.loc[cells["t"] == t, ["z", "y", "x"]].to_numpy()
    centre = np.rint(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()] / voxel_size).astype(int)
    labels = zarr.open_array(folder.labels_path / "0", mode="r")
    radius = np.quantile(np.abs(points - centre * voxel_size).max(axis=1), 0.9) + 40 * voxel_size[2]
    reach = np.ceil(min(radius, _WIDEST / 2 * voxel_size[2]) / voxel_size).astype(int)
    box = tuple(map(slice, (centre - reach).clip(0).tolist(), np.minimum(centre + reach, labels.shape[1:]).tolist()))

    views = {"y": 0, "z": 1} if labels.shape[1] > 1 else {"y": 0}
    figure = Figure(figsize=(5.5 * len(views), 5.5), layout="constrained")
    unit = "µm" if run["input"]["calibrated"] else "pixels"
    for axes, (name, cut) in zip(figure.subplots(1, len(views), squeeze=False)[0], views.items(), strict=True):
        section = (*box[:cut], slice(centre[cut], centre[cut] + 1), *box[cut + 1 :])
        outlines = np.asarray(labels[behind(t, section)]).squeeze(cut)
        image = _image(folder, movie, t, section, voxel_size).squeeze(cut)
        rows, columns = ((np.array([box[a].start, box[a].stop]) - 0.5) * voxel_size[a] for a in (1 - cut, 2))
        picture = outlined(image, (outlines, _ORANGE), row_height=voxel_size[1 - cut] / voxel_size[2])
        axes.imshow(picture, extent=(*columns, *rows[::-1]))
        where = f"{'zy'[cut]} = {centre[cut] * voxel_size[cut]:.4g} {unit}"
        axes.set(title=f"Frame {t}" + f", {where}" * (len(views) > 1), xlabel=f"x ({unit})", ylabel=f"{name} ({unit})")
    return figure


def _image(folder: Folder, movie: Movie | None, t: int, box: tuple[slice, ...], voxel_size: Any) -> Any:
    if movie:
        return movie.read(t, box)
    record = folder.records.read(t)
    if not record.thumbnail.size:
        return np.zeros([part.stop - part.start for part in box])
    places = zip(box, voxel_size, record.facts["thumbnail_origin"], record.facts["thumbnail_voxel_size"], strict=True)
    indices = [
        np.rint((np.arange(p.start, p.stop) * size - origin) / step).astype(int) for p, size, origin, step in places
    ]
    return record.thumbnail[np.ix_(*(i.clip(0, n - 1) for i, n in zip(indices, record.thumbnail.shape, strict=True)))]
