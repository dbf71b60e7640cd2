"""What a light-sheet microscope records of a scene, one window at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.simulation.nuclei import Bodies, make_bodies, noise_table, paint
from bigcell.simulation.population import Floats
from bigcell.simulation.specimen import Optics, Specimen


@dataclass(frozen=True)
class Scene:
    nuclei: Bodies
    clutter: Bodies
    specimen: Specimen
    optics: Optics
    shape: tuple[int, ...]


def make_clutter(specimen: Specimen, extent: Floats, nuclei: int, rng: np.random.Generator) -> Bodies:
    """Bright specks, long fibres and faint smudges: things that are not nuclei."""
    kinds = [  # count, smallest and largest half lengths in diameters, range of brightness
        (round(specimen.debris * nuclei), (0.06, 0.06, 0.06), (0.16, 0.16, 0.16), (0.3, 3.0)),
        (specimen.fibres, (4, 0.08, 0.08), (12, 0.45, 0.9), (0.03, 0.7)),
        (specimen.smudges, (1.2, 1.2, 0.5), (4, 3, 2), (0.02, 0.2)),
        (6 * specimen.smudges, (0.3, 0.3, 0.3), (0.9, 0.9, 0.9), (0.006, 0.035)),
    ]
    parts = []
    for count, smallest, largest, brightness in kinds:
        axes = rng.normal(size=(count, 3)) * (0.4, 1, 1)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        sizes = rng.uniform(smallest, largest, (count, 3)) * specimen.diameter
        bodies = make_bodies(rng.random((count, 3)) * extent, axes, sizes, rng.normal(size=(count, 3)))
        bodies["brightness"] = np.exp(rng.uniform(np.log(brightness[0]), np.log(brightness[1]), count))
        bodies["lobing"] = 0.1
        parts.append(bodies)
    return np.concatenate(parts, dtype=parts[0].dtype)


def render(
    scene: Scene, window: tuple[slice, ...], rng: np.random.Generator
) -> tuple[NDArray[np.uint16], NDArray[np.uint32]]:
    """Camera counts and true labels. Only the noise depends on where windows are cut."""
    optics = scene.optics
    light, labels = _blurred_light(scene, window)
    z, y, _ = np.ogrid[window]
    light += optics.background
    light *= optics.dimming ** (z / max(scene.shape[0] - 1, 1))
    shadows = noise_table()[0]
    light *= np.exp(optics.stripes * shadows[z % len(shadows), (y + y // len(shadows) * 17) % len(shadows)])
    counts = rng.poisson(light.clip(0) * optics.photons).astype(np.float32)
    counts += optics.read_noise * rng.standard_normal(counts.shape, np.float32)
    if optics.denoising:
        counts = ndimage.gaussian_filter(counts, (0, optics.denoising, optics.denoising))
    return np.rint(counts + optics.offset).clip(0, 65535).astype(np.uint16), labels


def _blurred_light(scene: Scene, window: tuple[slice, ...]) -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
    optics, specimen = scene.optics, scene.specimen
    # Planes far apart are painted with others between them, so that the sheet's thickness shows.
    between = int(np.ceil(optics.z_step / max(1.7 * optics.blur_z, 2.0)))
    spacing = np.array([optics.z_step / between, 1, 1])
    blur = np.array([optics.blur_z, optics.blur, optics.blur]) / spacing
    haze_reach = (optics.haze_width / 2 / spacing).astype(int)
    halo = np.ceil(3 * blur).astype(int) + (2 * haze_reach if optics.haze else 0)
    start = np.array([part.start for part in window]) * (between, 1, 1) - halo
    stop = np.array([part.stop for part in window]) * (between, 1, 1) + halo
    depths = (np.arange(start[0], stop[0]) + between / 2) * spacing[0]

    def painted(bodies: Bodies, looks: tuple[float, ...]) -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
        centres, reach = bodies["centre"], bodies["reach"]
        near = ((centres + reach >= start * spacing) & (centres - reach <= (stop + between) * spacing)).all(1)
        size = stop - start
        a, b, c, d, e = map(float, looks)
        corner = (start[1], start[2])
        return paint(bodies[near], depths, corner, (size[1], size[2]), (a, b, c, d, e), noise_table())

    looks = (specimen.texture, specimen.grain, specimen.nucleoli, specimen.rim, specimen.seam)
    dye, labels = painted(scene.nuclei, looks)
    if len(scene.clutter):
        dye += painted(scene.clutter, (0.25, 4, 0, -0.9, 0))[0] * (labels == 0)
    light = ndimage.gaussian_filter(dye, blur, truncate=3)
    if optics.haze:
        scattered = ndimage.uniform_filter(ndimage.uniform_filter(light, 2 * haze_reach + 1), 2 * haze_reach + 1)
        light += optics.haze * (scattered.clip(0) - light)
    inner = tuple(slice(h, -h, step) for h, step in zip(halo, (between, 1, 1), strict=True))
    return light[inner].copy(), labels[inner].copy()
