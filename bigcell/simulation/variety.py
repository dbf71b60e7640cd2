"""Random samples and microscopes, far more varied than any one movie, for training."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import whole
from bigcell.simulation.nuclei import shape_nuclei
from bigcell.simulation.population import populate
from bigcell.simulation.render import Scene, make_clutter, render
from bigcell.simulation.specimen import Optics, Specimen


class _Dice:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def log(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def sometimes(self, chance: float, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high)) if self.rng.random() < chance else 0.0


def random_specimen(rng: np.random.Generator, diameter: float) -> Specimen:
    dice = _Dice(rng)
    return Specimen(
        diameter=diameter,
        layout=("box", "box", "shell", "clumps")[rng.integers(4)],
        fill=rng.uniform(0.15, 0.55) if rng.random() < 0.75 else dice.log(0.005, 0.15),
        size_spread=rng.uniform(0.04, 0.22),
        elongation=dice.log(0.06, 0.35),
        flattening=dice.sometimes(0.5, -0.7, 0.9),
        lobing=dice.log(0.02, 0.2),
        crowding=rng.uniform(0.85, 1.2),
        brightness_spread=dice.log(0.1, 0.65),
        texture=dice.log(0.04, 0.4),
        grain=rng.uniform(1.8, 5.5),
        nucleoli=dice.sometimes(0.6, 0.2, 0.95),
        rim=dice.sometimes(0.5, -0.6, 0.7),
        seam=rng.uniform(0.1, 0.9),
        division_rate=dice.sometimes(0.75, 0.01, 0.11),
        swelling=dice.sometimes(0.7, 0.05, 0.4),
        debris=dice.sometimes(0.35, 0.02, 0.5),
        fibres=int(dice.sometimes(0.3, 1, 5)),
        smudges=int(dice.sometimes(0.45, 1, 6)),
    )


def random_optics(rng: np.random.Generator, diameter: float) -> Optics:
    dice = _Dice(rng)
    blur = dice.log(0.03, 0.1) * diameter
    optics = Optics(
        z_step=rng.uniform(1.9, 2.6) if rng.random() < 0.45 else dice.log(1.0, 8.0),
        blur=blur,
        blur_z=min(blur * rng.uniform(1.0, 4.0), 0.27 * diameter),
        haze=dice.sometimes(0.7, 0.03, 0.55),
        haze_width=dice.log(0.6, 2.5) * diameter,
        dimming=1.0 - dice.sometimes(0.6, 0.1, 0.85),
        stripes=dice.sometimes(0.3, 0.02, 0.25),
        photons=dice.log(6, 3000),
        background=dice.log(0.002, 0.6),
        read_noise=rng.uniform(0.2, 2.5),
        denoising=dice.sometimes(0.25, 0.4, 1.1),
    )
    # Deconvolved or denoised movies have no background, so the faintest ghosts show.
    return replace(optics, photons=6000, background=0, haze=optics.haze / 4) if rng.random() < 0.18 else optics


def random_volume(
    rng: np.random.Generator, shape: tuple[int, int, int], diameter: float
) -> tuple[NDArray[np.uint16], NDArray[np.uint32], float]:
    """An image, its labels and its z step in pixels, with the camera faults that real data has."""
    specimen, optics = random_specimen(rng, diameter), random_optics(rng, diameter)
    extent = np.array(shape) * (optics.z_step, 1, 1)
    # A few volumes hold no nuclei, because a blank frame's noise is scaled up like any other signal.
    cells = populate(specimen, extent, rng, count=0 if rng.random() < 0.04 else None)
    nuclei = shape_nuclei(cells, specimen, extent)
    clutter = make_clutter(specimen, extent, len(nuclei), rng)
    image, labels = render(Scene(nuclei, clutter, specimen, optics, shape), whole(shape), rng)
    if rng.random() < 0.1 and labels.any():
        image = np.minimum(image, np.uint16(np.quantile(image[labels > 0], rng.uniform(0.4, 0.9))))
    if rng.random() < 0.15:
        position = np.tensordot(rng.normal(size=3), np.indices(shape), 1)
        padding = position > np.quantile(position, rng.uniform(0.6, 0.9))
        image[padding], labels[padding] = 0, 0
    return image, labels, optics.z_step
