"""The shape and inner structure of nuclei, and the kernel that paints them."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.kernels import kernel
from bigcell.simulation.population import METAPHASE, PROPHASE, TELOPHASE, Cells, Floats, division_axes
from bigcell.simulation.specimen import Specimen

# One painted object: `to_ball` maps an offset from the centre into the unit ball.
BODY = np.dtype(
    [
        ("label", "u4"),
        ("centre", "f8", 3),
        ("reach", "f8", 3),
        ("to_ball", "f8", (3, 3)),
        ("pattern", "f8", 3),
        ("brightness", "f8"),
        ("lobing", "f8"),
        ("bend", "f8"),
        ("condensation", "f8"),
    ],
    align=True,
)
Bodies = NDArray[np.void]
_PERIOD = 64


def make_bodies(centres: Floats, axes: Floats, half_lengths: Floats, patterns: Floats) -> Bodies:
    """Ellipsoids whose first half length lies along `axes`. `patterns` picks each one's texture."""
    second = np.cross(axes, patterns)
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    rotation = np.stack([axes, second, np.cross(axes, second)], axis=1)
    bodies = np.zeros(len(centres), BODY)
    bodies["centre"] = centres
    bodies["to_ball"] = rotation / half_lengths[:, :, None]
    bodies["reach"] = 1.4 * np.linalg.norm(rotation * half_lengths[:, :, None], axis=1) + 1
    bodies["pattern"] = (patterns * 1000) % _PERIOD
    return bodies


def shape_nuclei(cells: Cells, specimen: Specimen, extent: Floats) -> Bodies:
    traits, stages = cells.traits.clip(-2.2, 2.2), cells.stages
    axes = division_axes(cells.traits)
    stretch = specimen.elongation * traits[:, 4:7]
    if specimen.flattening:
        normals = cells.centres - extent / 2 if specimen.layout == "shell" else extent * (1, 0.1, 0)
        normals = normals / np.linalg.norm(normals, axis=-1, keepdims=True) + 0.3 * axes
        resting = stages != METAPHASE
        axes[resting] = (normals / np.linalg.norm(normals, axis=1, keepdims=True))[resting]
        stretch[:, 0] -= specimen.flattening
    # Plates are as varied as their specimen: thin and wide only where other nuclei are irregular too.
    irregular = min(specimen.elongation / 0.25, 1.0)
    stretch[stages == METAPHASE] = (-0.4 - 0.8 * irregular, 0, 0)
    stretch[stages == METAPHASE, 1] = 0.2 * irregular * traits[stages == METAPHASE, 5]
    stretch[stages == TELOPHASE] = (-0.2 - 0.5 * irregular, 0, 0)
    half_lengths = cells.radii[:, None] * np.exp(stretch - stretch.mean(axis=1, keepdims=True))
    bodies = make_bodies(cells.centres, axes, half_lengths, cells.traits[:, 8:11])
    bodies["label"] = np.arange(1, len(bodies) + 1)
    mitotic = [stages == PROPHASE, stages == METAPHASE, stages == TELOPHASE]
    bodies["brightness"] = np.exp(specimen.brightness_spread * traits[:, 7])
    bodies["brightness"] *= np.select(mitotic, [1.2, 1.6, 1.5], 1.0)
    bodies["condensation"] = np.select(mitotic, [1.0, 0.8, 0.3], 0.0) * (0.78 + 0.1 * traits[:, 11])
    bodies["lobing"] = specimen.lobing * (1 + 0.3 * traits[:, 12])
    bodies["bend"] = np.clip(1.5 * specimen.lobing * traits[:, 13], -0.5, 0.5)
    return bodies


@cache
def noise_table() -> NDArray[np.float32]:
    """Smooth periodic noise of unit variance, with features about four entries wide."""
    noise = np.random.default_rng(0).normal(size=(_PERIOD,) * 3)
    noise = ndimage.gaussian_filter(noise, 1.2, mode="wrap")
    return (noise / noise.std()).astype(np.float32)


@kernel
def _noise(table: NDArray[np.float32], at: Floats, scale: float, a: float, b: float, c: float) -> float:
    z, y, x = at[0] + scale * a + 1024, at[1] + scale * b + 1024, at[2] + scale * c + 1024
    total = 0.0
    for corner in range(8):
        k, j, i = int(z) + (corner >> 2), int(y) + (corner >> 1 & 1), int(x) + (corner & 1)
        weight = (1 - abs(z - k)) * (1 - abs(y - j)) * (1 - abs(x - i))
        total += weight * table[k % _PERIOD, j % _PERIOD, i % _PERIOD]
    return total


@kernel
def paint(
    bodies: Bodies,
    depths: Floats,
    corner: tuple[int, int],
    size: tuple[int, int],
    looks: tuple[float, float, float, float, float],
    table: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
    """Dye and labels on the planes at `depths`. A contested voxel goes to the body it is deeper in."""
    texture, grain, nucleoli, rim, seam = looks
    shape = (len(depths), size[0], size[1])
    dye, labels = np.zeros(shape, np.float32), np.zeros(shape, np.uint32)
    nearest, runner_up = np.full(shape, 9, np.float32), np.full(shape, 9, np.float32)
    for body in bodies:
        centre, reach, m, pattern = body["centre"], body["reach"], body["to_ball"], body["pattern"]
        y0, x0 = centre[1] - corner[0], centre[2] - corner[1]
        hole_a, hole_b, hole_c = (
            0.3 * np.sin(pattern[0]),
            0.35 * np.sin(pattern[1]),
            0.35 * np.sin(pattern[2]),
        )
        hole_size = 0.3 + 0.12 * np.cos(7 * pattern[0])
        for k in range(len(depths)):
            dz = depths[k] - centre[0]
            if abs(dz) > reach[0]:
                continue
            for j in range(max(0, int(y0 - reach[1])), min(size[0], int(y0 + reach[1]) + 1)):
                for i in range(max(0, int(x0 - reach[2])), min(size[1], int(x0 + reach[2]) + 1)):
                    dy, dx = j - y0, i - x0
                    b = m[1, 0] * dz + m[1, 1] * dy + m[1, 2] * dx
                    c = m[2, 0] * dz + m[2, 1] * dy + m[2, 2] * dx
                    a = m[0, 0] * dz + m[0, 1] * dy + m[0, 2] * dx + body["bend"] * (2 * b * b - 0.5)
                    level = np.sqrt(a * a + b * b + c * c) + 1e-6
                    if level > 1.4:
                        continue
                    bulge = body["lobing"] * _noise(table, pattern, 1.8 / level, a, b, c)
                    level /= 1 + min(max(bulge, -0.4), 0.3)
                    if level >= nearest[k, j, i]:
                        runner_up[k, j, i] = min(runner_up[k, j, i], level)
                        continue
                    runner_up[k, j, i], nearest[k, j, i] = nearest[k, j, i], level
                    if level > 1:
                        continue
                    chromatin = _noise(table, pattern, 1.5 * grain, b, c, a)
                    to_hole = np.sqrt((a - hole_a) ** 2 + (b - hole_b) ** 2 + (c - hole_c) ** 2)
                    hole = min(max(3 - 2.5 * to_hole / hole_size, 0.0), 1.0)
                    value = max(1 + texture * chromatin, 0.1) * (1 - nucleoli * hole)
                    value *= 1 + rim * 1.6 * (level**3 - 0.5)
                    if body["condensation"] > 0:
                        threads = _noise(table, pattern, 5.0, c, 0.6 * a, b)
                        value += body["condensation"] * (min(max(1 + 2.5 * threads, 0.0), 2.0) - value)
                    dye[k, j, i], labels[k, j, i] = body["brightness"] * value, body["label"]
    dye *= 1 - np.float32(seam) * np.maximum(1 - (runner_up - nearest) / np.float32(0.3), 0)
    return dye, labels
