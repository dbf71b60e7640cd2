"""The one pass over a frame's raw voxels: bin them, mend camera faults, and find the intensity levels.

Statistics are taken on tiles anchored at the frame's origin, and only sorted afterwards, so they do
not depend on the blocks that the frame was read in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Index
from bigcell.kernels import kernel
from bigcell.segmentation.sizes import typical

# In binned voxels. A patch is about a third of a nucleus wide, and averages the noise away.
PATCH = 4
TILE = (4, 4 * PATCH, 4 * PATCH)
_DARKEST, _BRIGHTEST, _NOISE, _COARSE_NOISE, _ZEROS, _SKEW = range(6)
_MOST_TILES = 2**18
# The least range between the levels, in standard deviations of the noise, so a blank frame stays dim.
_NOISE_FLOOR = 4.0
_COUNT_FLOOR = 3.0  # the same in grey levels, for cameras whose noise is less than one


@dataclass(frozen=True)
class Levels:
    low: float  # the background
    high: float  # a typical nucleus
    noise: float  # standard deviation in a binned voxel, or of white noise that would average out as slowly

    @property
    def blank(self) -> bool:
        return self.high <= self.low


def bin_voxels(raw: NDArray[Any], bins: Index) -> NDArray[np.float32]:
    """Means over `bins`, without hot pixels and NaN. `raw` must start on a tile's corner."""
    if raw.dtype not in (np.uint8, np.uint16, np.float32):
        raw = raw.astype(np.float32)
    binned = np.empty([-(-n // b) for n, b in zip(raw.shape, bins, strict=True)], np.float32)
    _bin(np.require(raw, requirements=["C", "W"]), bins[0], bins[1], bins[2], binned)
    _mend(binned)
    return binned


def describe_tiles(binned: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean of each patch, and the statistics of each tile."""
    rows, columns = (-n % PATCH for n in binned.shape[1:])
    if rows or columns:
        binned = np.pad(binned, ((0, 0), (0, rows), (0, columns)), mode="edge")
    return _describe(binned)


def sample_tiles(tiles: NDArray[np.float32], start: Index, binned_shape: Index) -> NDArray[np.float32]:
    """A block's share of a bounded, evenly spread sample of the frame's tiles."""
    counts = [-(-n // t) for n, t in zip(binned_shape, TILE, strict=True)]
    z, y, x = np.ix_(*map(np.arange, tiles.shape[:3]))
    z, y, x = z + start[0] // TILE[0], y + start[1] // TILE[1], x + start[2] // TILE[2]
    stride = -(-int(np.prod(counts)) // _MOST_TILES)
    return tiles[(z * 7919 + y * 104729 + x) % stride == 0]


def find_levels(tiles: NDArray[np.float32], dtype: np.dtype[Any]) -> Levels:
    """Levels from a sample of tiles, however few of them hold nuclei."""
    tiles = tiles[(tiles[:, _BRIGHTEST] != 0) | (tiles[:, _DARKEST] != 0)].astype(np.float64)
    if not len(tiles):
        return Levels(0.0, 0.0, 0.0)
    # Zeros beside stretches of camera noise without any are padding, whose edge is no contrast in the sample.
    unpadded = tiles[(tiles[:, _ZEROS] == 0) & (tiles[:, _NOISE] > 0)]
    if len(unpadded) >= 0.15 * len(tiles) and tiles[:, _ZEROS].any():
        tiles = unpadded
    low = float(np.quantile(tiles[:, _DARKEST], 0.25))
    noise = float(np.quantile(tiles[:, _NOISE], 0.25))
    # Noise alone spreads a tile's patches over 1.2 of its standard deviation.
    contrast = tiles[:, _BRIGHTEST] - tiles[:, _DARKEST].clip(low - noise) - 2 * tiles[:, _NOISE]
    structured = contrast > 0
    high = low
    if structured.any():
        # Whole-number weights add up exactly, in whatever order the blocks came.
        high = typical(tiles[structured, _BRIGHTEST], np.ceil(contrast[structured] / contrast.max() * 2**20))
    floor = max(_NOISE_FLOOR * noise, _COUNT_FLOOR * (dtype.kind in "iu"))
    return Levels(low, max(high, low + floor), max(noise, _correlated_noise(tiles)))


def _correlated_noise(tiles: NDArray[np.float64]) -> float:
    """Noise that fusion or a denoiser has smoothed hardly shows between pixels, but grows with the scale.

    It is extrapolated from two scales, in the quietest tiles, because the edges of nuclei look alike. Where
    small nuclei fill every tile, their skewed histogram tells them from noise.
    """
    if not -0.08 < np.median(tiles[:, _SKEW]) < 0.22:
        return 0.0
    fine, coarse = np.quantile(tiles[:, [_NOISE, _COARSE_NOISE]], 0.02, axis=0)
    return float(coarse * min((coarse / fine) ** 2, 4.5)) if fine else 0.0


def extreme_levels(values: NDArray[np.float32]) -> Levels:
    """For min-max scaling."""
    return Levels(float(values.min()), float(values.max()), 0.0)


def survey_volume(raw: NDArray[Any], bins: Index) -> tuple[NDArray[np.float32], Levels]:
    """The whole survey of a volume that fits in memory."""
    binned = bin_voxels(raw, bins)
    return binned, find_levels(sample_tiles(describe_tiles(binned)[1], (0, 0, 0), binned.shape), raw.dtype)


@kernel
def _bin(raw: NDArray[Any], bin_z: int, bin_y: int, bin_x: int, binned: NDArray[np.float32]) -> None:
    depth, height, width = raw.shape
    row = np.empty(binned.shape[2] * bin_x, np.float32)
    for k in range(binned.shape[0]):
        for j in range(binned.shape[1]):
            row[:] = 0
            for z in range(k * bin_z, (k + 1) * bin_z):
                for y in range(j * bin_y, (j + 1) * bin_y):
                    source = raw[min(z, depth - 1), min(y, height - 1)]
                    for x in range(width):
                        row[x] += source[x]
            row[width:] = row[width - 1]
            length = len(row)
            while length > binned.shape[2]:
                length //= 2
                for x in range(length):
                    row[x] = row[2 * x] + row[2 * x + 1]
            share, target = np.float32(1 / (bin_z * bin_y * bin_x)), binned[k, j]
            for x in range(length):
                target[x] = row[x] * share


@kernel
def _mend(binned: NDArray[np.float32]) -> None:
    """In each patch, fill what is not finite with the mean, and cut down a lone spike."""
    _, height, width = binned.shape
    lowest, highest, second, total = np.empty((4, width), np.float32)
    for plane in binned:
        for top in range(0, height, PATCH):
            rows = plane[top : top + PATCH]
            lowest[:], highest[:], second[:], total[:] = np.inf, -np.inf, -np.inf, 0
            for row in rows:
                for x in range(width):
                    second[x] = max(second[x], min(highest[x], row[x]))
                    highest[x] = max(highest[x], row[x])
                    lowest[x] = min(lowest[x], row[x])
                    total[x] += row[x]
            for left in range(0, width, PATCH):
                low, high, next_high, check = lowest[left], highest[left], second[left], total[left]
                for x in range(left + 1, min(left + PATCH, width)):
                    next_high = max(max(next_high, second[x]), min(high, highest[x]))
                    low, high, check = min(low, lowest[x]), max(high, highest[x]), check + total[x]
                if not np.isfinite(check):
                    _fill_gaps(rows[:, left : left + PATCH])
                elif high - next_high > 3 * (next_high - low) and next_high >= low:
                    for row in rows:
                        for x in range(left, min(left + PATCH, width)):
                            row[x] = min(row[x], next_high)


@kernel
def _fill_gaps(patch: NDArray[np.float32]) -> None:
    total, count = np.float32(0), 0
    for value in patch.flat:
        if np.isfinite(value):
            total, count = total + value, count + 1
    for y in range(patch.shape[0]):
        for x in range(patch.shape[1]):
            if not np.isfinite(patch[y, x]):
                patch[y, x] = total / max(count, 1)


@kernel
def _describe(binned: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    depth, rows, columns = binned.shape[0], binned.shape[1] // PATCH, binned.shape[2] // PATCH
    means = np.empty((depth, rows, columns), np.float32)
    tiles = np.zeros((-(-depth // TILE[0]), -(-rows // 4), -(-columns // 4), 6), np.float32)
    tiles[..., _DARKEST], tiles[..., _BRIGHTEST] = np.inf, -np.inf
    patches = np.zeros(tiles.shape[:3], np.float32)
    for k in range(depth):
        for j in range(rows):
            for i in range(columns):
                total, noise, coarse, least = np.float32(0), np.float32(0), np.float32(0), np.float32(np.inf)
                for y in range(PATCH * j, PATCH * j + PATCH, 2):
                    for x in range(PATCH * i, PATCH * i + PATCH, 2):
                        a, b = binned[k, y, x], binned[k, y, x + 1]
                        c, d = binned[k, y + 1, x], binned[k, y + 1, x + 1]
                        total += a + b + c + d
                        coarse += (a + b + c + d) if (x ^ y) & 2 else -(a + b + c + d)
                        noise += abs(a - b - c + d)  # blind to edges along either axis
                        least = min(least, min(min(abs(a), abs(b)), min(abs(c), abs(d))))
                mean = means[k, j, i] = total / PATCH**2
                z, y, x = k // TILE[0], j // 4, i // 4
                tiles[z, y, x, _DARKEST] = min(tiles[z, y, x, _DARKEST], mean)
                tiles[z, y, x, _BRIGHTEST] = max(tiles[z, y, x, _BRIGHTEST], mean)
                tiles[z, y, x, _NOISE] += noise
                tiles[z, y, x, _COARSE_NOISE] += 2 * abs(coarse)
                tiles[z, y, x, _ZEROS] += least == 0
                patches[z, y, x] += 1
    for statistic in (_NOISE, _COARSE_NOISE):
        tiles[..., statistic] /= patches * np.float32(8 * np.sqrt(2 / np.pi))
    for z, y, x in np.ndindex(patches.shape):
        top, left = y * TILE[1], x * TILE[2]
        tiles[z, y, x, _SKEW] = _skew(binned[z * TILE[0], top : top + TILE[1], left : left + TILE[2]])
    return means, tiles


@kernel
def _skew(values: NDArray[np.float32]) -> float:
    first, second, third = 0.0, 0.0, 0.0
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            value = np.float64(values[y, x]) - values[0, 0]
            first, second, third = first + value, second + value * value, third + value * value * value
    first, second, third = first / values.size, second / values.size, third / values.size
    variance = second - first**2
    return (third - 3 * first * variance - first**3) / variance**1.5 if variance > 0 else 0.0
