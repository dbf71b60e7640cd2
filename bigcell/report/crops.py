"""Sections at full resolution around chosen cells, with outlines and the ids of their neighbours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.overlay import boundaries, enlarged, grey
from bigcell.report import encoding
from bigcell.report.stream import CELL, Cells, Frame
from bigcell.report.voxels import Place, Voxels


@dataclass(frozen=True)
class Format:
    diameters: float  # across
    most_voxels: int  # across
    side: int  # pixels on the page
    most_bytes: int  # of the image
    most_dots: int


CLOSE, WIDE = Format(5, 400, 200, 16_000, 40), Format(14, 768, 400, 116_000, 400)


@dataclass
class Crop:
    t: int
    centre: NDArray[np.float64]
    reach: NDArray[np.float64]  # to either side; 0 along the axis that is cut
    format: Format
    subject: int | None = None  # the id of the cell in question
    mark: NDArray[np.float64] | None = None  # where a cell is missing
    nearby: Cells = field(default_factory=lambda: np.empty(0, CELL))
    drawing: dict[str, Any] = field(default_factory=dict)

    @property
    def cut(self) -> int:
        return int(self.reach.argmin())

    @property
    def corners(self) -> NDArray[np.float64]:
        return np.array([self.centre - self.reach, self.centre + self.reach])

    def place(self, voxels: Voxels) -> Place:
        return self.t, voxels.box(self.t, self.corners)

    def gather(self, frame: Frame, diameter: float) -> None:
        """Keeps the cells that the section may cut."""
        near = np.arange(len(frame))
        for axis in range(3):
            near = near[np.abs(frame["point"][near, axis] - self.centre[axis]) < self.reach[axis] + 2 * diameter]
        self.nearby = frame.take(near)


def reach_of(format: Format, diameter: float, voxels: Voxels, cut: int = 0) -> NDArray[np.float64]:
    reach = np.full(3, format.diameters * diameter / 2)
    if voxels.labels:
        reach = np.minimum(reach, format.most_voxels / 2 * voxels.field.geometry.voxel_size[1:].min())
    reach[cut] = 0
    return reach


def draw(crops: list[Crop], voxels: Voxels, diameter: float) -> None:
    """Fills in each crop's `drawing`. Its lengths are in hundredths of its width."""
    images = dict(voxels.images([crop.place(voxels) for crop in crops]))
    for number, crop in enumerate(crops):
        plane = [axis for axis in range(3) if axis != crop.cut]
        cells, corners = crop.nearby, crop.corners
        # Points, and cells that a correction added, have no outline and are drawn as circles.
        shown = (cells["label"] == 0) & (np.abs(cells["point"] - crop.centre)[:, crop.cut] <= 1.5 * diameter)
        if voxels.labels:
            corners = voxels.corners(*crop.place(voxels))
            labels = voxels.labels.read(*crop.place(voxels)).squeeze(crop.cut)
            cut = np.isin(cells["label"], labels[labels > 0])
            shown |= cut
            row_height = np.divide(*voxels.field.geometry.voxel_size[plane])
            crop.drawing["outlines"] = _outlines(labels, cells[cut], crop, row_height, filled=number not in images)
            if number in images:
                dimmed = grey(images[number].squeeze(crop.cut)) // 5 * 4  # so that white outlines stand out
                crop.drawing["image"] = encoding.jpeg(dimmed, crop.format.most_bytes)
        cells = cells[shown]
        cells = cells[np.linalg.norm(cells["point"] - crop.centre, axis=1).argsort()[: crop.format.most_dots]]
        height, width = (corners[1] - corners[0])[plane]
        places = ((cells["point"] - corners[0])[:, plane] * 100 / width).round(1).tolist()
        colours = [encoding.COLOURS[colour] for colour in encoding.colour_of(cells["track"])]
        dots = zip(cells["id"].tolist(), places, colours, cells["label"] == 0, strict=True)
        power = 10 ** np.floor(np.log10(width / 3))
        bar = max(step * power for step in (1, 2, 5) if step * power <= width / 3)
        crop.drawing |= {
            "height": 100 * height / width,
            "radius": 100 * diameter / width / 2,
            "dots": list(dots)[::-1],
            "bar": (100 * bar / width, f"{bar:g} {voxels.field.unit}"),
            "mark": None if crop.mark is None else ((crop.mark - corners[0])[plane] * 100 / width).tolist(),
        }


def _outlines(labels: NDArray[np.uint32], cells: Cells, crop: Crop, row_height: float, filled: bool) -> str:
    """Coloured by track, so that a cell looks the same before and after. Without an image, cells are hatched."""
    present, numbers = np.unique(np.append(labels, np.uint32(0)), return_inverse=True)
    colours = np.where(present > 0, encoding.UNTRACKED, 0).astype(np.uint8)
    own = np.where(
        cells["id"] == crop.subject, encoding.SUBJECT, encoding.FIRST_COLOUR + encoding.colour_of(cells["track"])
    )
    colours[np.searchsorted(present, cells["label"])] = own
    numbers = enlarged(numbers[:-1].reshape(labels.shape).astype(np.int32), crop.format.side, row_height)
    values = colours[numbers]
    shown = boundaries(numbers) | boundaries(values == encoding.SUBJECT, 2)
    if filled:
        shown[::2, ::2] = True
    return encoding.overlay_png(values * shown)
