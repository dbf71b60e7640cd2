"""What a frame's cells say about the diameter for the next frame, and about the calibration."""

from dataclasses import dataclass

import numpy as np

from bigcell.errors import InputError
from bigcell.segmentation.nodes import START, STOP, VOLUME, Ints
from bigcell.segmentation.refine import depths
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.sizes import sampled, section_diameters, typical, typical_diameter

# Pixels across a nucleus.
SMALLEST, LARGEST = 3.0, 600.0
# The diameter stays as it is until nuclei differ from it by this factor, so that grids rarely change.
_DRIFT = 1.15
_LARGEST_CHANGE = 1.5
# Height over width. Round nuclei come out at 1 to 2 for blur, and at 0.3 to 0.6 if the z step is five times too small.
_FLATTEST, _TALLEST = 0.7, 3.0


@dataclass(frozen=True)
class Sizes:
    cells: int
    diameter: float | None  # in y and x
    aspect: float | None  # height over width, of the nuclei that the first and last plane do not cut


def check_diameter(diameter: float, pixel: float, unit: str) -> None:
    if not SMALLEST <= diameter / pixel <= LARGEST:
        raise InputError(
            f"--diameter {diameter:g} {unit} is {diameter / pixel:.3g} pixels, but nuclei must be {SMALLEST:g} to "
            f"{LARGEST:g} pixels across. Check it and --voxel-size."
        )


def measure(cells: Ints, grid: ModelGrid, voxel_size: tuple[float, ...], correction: float) -> Sizes:
    """From the rows of `Merged.cells`."""
    count, cells = len(cells) - 1, cells[1:][sampled(len(cells))]
    if not count:
        return Sizes(0, None, None)
    plane, *sides = np.multiply(grid.step, voxel_size)
    pixel = float(np.sqrt(np.prod(sides)))
    uncut = cells[(cells[:, START][:, 0] > 0) & (cells[:, STOP][:, 0] < grid.shape[0])]
    aspect = None
    if len(uncut):
        widths = section_diameters(uncut[:, VOLUME], depths(uncut))
        aspect = typical(depths(uncut) * plane / (widths * pixel), widths)
    return Sizes(count, typical_diameter(cells[:, VOLUME], depths(cells)) * pixel * correction, aspect)


def follow(diameter: float | None, sizes: Sizes) -> float | None:
    """The diameter for the next frame. After a frame without cells it is estimated afresh."""
    if diameter is None or sizes.diameter is None:
        return None
    change = sizes.diameter / diameter
    if 1 / _DRIFT < change < _DRIFT:
        return diameter
    # So far off, the network was outside the sizes that it knows, and its measure is only a hint.
    return sizes.diameter if 1 / _LARGEST_CHANGE < change < _LARGEST_CHANGE else None


def calibration_doubts(frames: list[Sizes], given: float | None, z_step: float, unit: str) -> list[str]:
    doubts = []
    aspects = [sizes.aspect for sizes in frames if sizes.aspect]
    if aspects and not _FLATTEST < (aspect := float(np.median(aspects))) < _TALLEST:
        doubts.append(
            f"Nuclei come out {'flattened' if aspect < 1 else 'stretched'} in z: {aspect:.2g} times as tall as wide. "
            f"If they are really round, the z step of {z_step:.4g} {unit} is wrong. Correct it with --voxel-size."
        )
    diameters = [sizes.diameter for sizes in frames if sizes.diameter]
    if given and diameters and not 0.6 < (measured := float(np.median(diameters))) / given < 1.6:
        doubts.append(
            f"Nuclei come out {measured:.3g} {unit} across, far from --diameter {given:g}. Try leaving it out."
        )
    if not diameters:
        doubts.append("No nuclei were found. Check --channel, and try --diameter.")
    return doubts
