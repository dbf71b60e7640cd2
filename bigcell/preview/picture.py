"""The preview's two pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bigcell.blocks.grid import Index, corner
from bigcell.overlay import ORANGE, outlined
from bigcell.preview.crops import Segmented

_NAMES = ("XY", "XZ", "YZ")
_MAP_COLOURS = "magma"
# In inches: a panel's longer side, the gap between its sections, and the room around it for words.
_SIDE, _GAP, _MARGIN, _HEADING = 4.6, 0.06, 0.2, 0.62
_DPI = 100


@dataclass(frozen=True)
class View:
    found: Segmented
    voxel: Index  # of the crop; the sections cross there

    @property
    def extent(self) -> NDArray[np.float64]:
        """Z, Y and X in the movie's units. A 2D image has no depth."""
        shape = np.array(self.found.crop.voxels.shape)
        return shape * self.found.crop.source.movie.voxel_size * [shape[0] > 1, 1, 1]

    @property
    def place(self) -> str:
        """As `--at` takes it."""
        crop = self.found.crop
        z, y, x = np.sum([self.voxel, corner(crop.box), corner(crop.source.roi)], axis=0)
        return f"--at {crop.t},{z},{y},{x}" if crop.source.movie.shape[1] > 1 else f"--at {crop.t},{y},{x}"


def options_of(found: Segmented) -> str:
    return f"--diameter {found.diameter:.3g} --seed-threshold {found.model.settings.thresholds.seed:.3g}"


def summary_of(found: Segmented) -> str:
    count = found.labels.max()
    return f"{count} nucle{'us' if count == 1 else 'i'}"


def draw_frames(views: list[View], title: str) -> Figure:
    """A row for each frame: the image with outlines, then the two maps."""
    figure, panels = _grid([[view] * 3 for view in views], title)
    for view, row in zip(views, panels, strict=True):
        found, unit = view.found, view.found.crop.source.movie.unit
        size = f" at a diameter of {found.diameter:.3g} {unit}" * bool(found.labels.any())
        _draw(row[0], view, None, f"Frame {found.crop.t}: {summary_of(found)}{size}\n{view.place}")
        _draw(row[1], view, 0, "Cell distance\none bright core for each nucleus")
        _draw(row[2], view, 1, "Neighbour distance\nbright where nuclei touch")
    width, height = figure.get_size_inches()
    bar = figure.add_axes((1 - 1.8 / width, 1 - 0.22 / height, 1.5 / width, 0.1 / height))
    figure.colorbar(ScalarMappable(cmap=_MAP_COLOURS), bar, orientation="horizontal", ticks=[0, 0.5, 1])
    return figure


def draw_sweep(views: list[list[View]], title: str) -> Figure:
    """A row for each diameter, a column for each seed threshold."""
    figure, panels = _grid(views, title)
    for row, places in zip(views, panels, strict=True):
        for view, panel in zip(row, places, strict=True):
            _draw(panel, view, None, f"{options_of(view.found)}\n{summary_of(view.found)}")
    return figure


@dataclass(frozen=True)
class _Panel:
    figure: Figure
    page: NDArray[np.float64]  # the figure's width and height, in inches like the rest
    left: float
    top: float

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        bottom = self.page[1] - self.top - top - height
        x, y, across, up = np.array([self.left + left, bottom, width, height]) / np.tile(self.page, 2)
        return self.figure.add_axes((x, y, across, up), xticks=[], yticks=[])


def _inches(view: View) -> NDArray[np.float64]:
    """The lengths along Z, Y and X on the page."""
    return view.extent * _SIDE / (view.extent[0] + view.extent[1:].max())


def _grid(views: list[list[View]], title: str) -> tuple[Figure, list[list[_Panel]]]:
    """Laid out by hand, so that the three sections of a panel share one scale and line up."""
    heights = [_inches(row[0])[:2].sum() + _GAP + _HEADING for row in views]
    tops = 0.4 + _HEADING + np.cumsum([0, *heights])
    pitch = _SIDE + _GAP + _MARGIN
    page = np.array([len(views[0]) * pitch + _MARGIN, tops[-1] - _HEADING + _MARGIN])
    figure = Figure(figsize=tuple(page), dpi=_DPI)
    figure.text(_MARGIN / page[0], 1 - 0.12 / page[1], title, va="top", size=13, weight="bold", parse_math=False)
    return figure, [
        [_Panel(figure, page, _MARGIN + i * pitch, top) for i in range(len(row))]
        for row, top in zip(views, tops, strict=False)
    ]


def _draw(panel: _Panel, view: View, which_map: int | None, heading: str) -> None:
    """XY, with XZ below it and YZ to its right."""
    depth, height, width = _inches(view)
    places = [(0, 0, width, height), (0, height + _GAP, width, depth), (width + _GAP, 0, depth, height)]
    marks = (np.array(view.voxel) + 0.5) / view.found.crop.voxels.shape
    for axis, place in enumerate(places[: 3 if depth else 1]):
        image, labels, maps = view.found.section(axis, view.voxel[axis])
        if axis == 2:
            image, labels, maps = image.T, labels.T, maps.transpose(0, 2, 1)
        axes = panel.axes(*place)
        style: dict[str, Any] = {"extent": (0, 1, 1, 0), "aspect": "auto"}
        if which_map is None:
            rows, columns = (round(length * _DPI) or 1 for length in place[:1:-1])
            # Resampled to the page's own pixels first, so that every outline is one of them wide.
            near = np.ix_(*(np.arange(m) * n // m for n, m in zip(image.shape, (rows, columns), strict=True)))
            axes.imshow(outlined(image[near], (labels[near], ORANGE), side=0), interpolation="nearest", **style)
        else:
            axes.imshow(maps[which_map], _MAP_COLOURS, vmin=0, vmax=1, interpolation="nearest", **style)
        if depth:
            axes.annotate(_NAMES[axis], (0, 0), (3, -3), textcoords="offset points", va="top", color="white", size=9)
            across, down = ((2, 1), (2, 0), (0, 1))[axis]
            axes.set(xticks=[marks[across]] * (axis < 2), yticks=[marks[down]] * (axis != 1))
            axes.tick_params(direction="in", color="cyan", labelbottom=False, labelleft=False)
        if axis == 0:
            axes.set_title(heading, loc="left", size=10)
            _scale_bar(axes, view.extent[2], view.found.crop.source.movie.unit)


def _scale_bar(axes: Axes, width: float, unit: str) -> None:
    power = 10 ** np.floor(np.log10(width / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= width / 4)
    axes.plot([0.04, 0.04 + length / width], [0.96, 0.96], color="white", linewidth=3, solid_capstyle="butt")
    backing = {"facecolor": "black", "alpha": 0.5, "pad": 1, "linewidth": 0}
    words = f"{length:g} {unit}"
    axes.annotate(words, (0.04, 0.96), (0, 6), textcoords="offset points", color="white", size=9, bbox=backing)
