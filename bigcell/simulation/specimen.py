"""What a simulated sample and its microscope are like. Lengths are in pixels of y and x."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Specimen:
    diameter: float
    layout: Literal["box", "shell", "clumps"] = "box"
    fill: float = 0.3  # share of the tissue that nuclei take
    size_spread: float = 0.08  # standard deviation of the log of the radius
    elongation: float = 0.12  # the same, of each half axis
    flattening: float = 0.0  # log ratio by which nuclei are thinner along the tissue's normal
    lobing: float = 0.04
    crowding: float = 1.0  # above 1, nuclei press into each other
    brightness_spread: float = 0.2
    texture: float = 0.12
    grain: float = 3.0  # chromatin clumps per radius
    nucleoli: float = 0.3  # how dark they are, from 0 to 1
    rim: float = 0.0  # above 0 the edge is brighter than the centre, below 0 dimmer
    seam: float = 0.5  # how dark the contact between two nuclei is
    speed: float = 0.15  # diameters per frame
    division_rate: float = 0.02  # per cell and frame
    swelling: float = 0.0  # how much wider than a nucleus condensed chromosomes spread
    debris: float = 0.0  # specks per nucleus
    fibres: int = 0
    smudges: int = 0


@dataclass(frozen=True)
class Optics:
    z_step: float
    blur: float = 0.8
    blur_z: float = 1.6
    haze: float = 0.1  # share of the light that is scattered
    haze_width: float = 15.0
    dimming: float = 0.8  # the light left at the deepest plane
    stripes: float = 0.03
    photons: float = 200.0  # in a pixel of a typical nucleus
    background: float = 0.04  # relative to a typical nucleus
    read_noise: float = 2.0
    offset: float = 100.0
    denoising: float = 0.0  # smoothing after the noise, as by fusion or a denoiser
