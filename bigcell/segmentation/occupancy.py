"""Which tiles the network can skip. Tiles are anchored to the frame, so blocks agree on them."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import Box, box_shape, expand
from bigcell.kernels import kernel

TILE = 16
# Noise alone spreads the means around a tile over about six of their standard deviations.
_SIGMAS = 8.0
# Of a typical nucleus; far below the dimmest that a model is taught to find.
_LEAST_CONTRAST = 0.015


def occupied_tiles(scaled: NDArray[np.float32], core: Box, slices: int, noise: float) -> NDArray[np.bool_]:
    """For each group of slices and each tile of `core`: does anything in or next to it stand out?

    That is judged on means of 2 x 8 x 8 voxels, which show a nucleus well below the noise of one voxel.
    """
    depth, height, width = box_shape(core)
    counts = -(-depth // slices), -(-height // TILE), -(-width // TILE)
    contrast = _contrast(scaled, (core[0].start, core[1].start, core[2].start), counts, slices)
    # The planes that pad a thin frame repeat its noise, so only the 64 pixels of one are counted on.
    return contrast > max(_SIGMAS * noise / 8, _LEAST_CONTRAST)


def span(tiles: NDArray[np.bool_]) -> Box:
    """The rectangle, in pixels, around all the tiles, of which there is at least one."""
    return _rectangles(tiles.astype(np.uint8))[0]


def cover(tiles: NDArray[np.bool_], halo: int) -> list[Box]:
    """Rectangles, in pixels, that hold all the tiles at little cost in halos."""

    def cost(boxes: list[Box]) -> int:
        size = [n * TILE for n in tiles.shape]
        return sum(int(np.prod(box_shape(expand(box, (halo, halo), size)))) for box in boxes)

    return min(_rectangles(tiles.astype(np.uint8)), _rectangles(ndimage.label(tiles, np.ones((3, 3)))[0]), key=cost)


def _rectangles(groups: NDArray[np.integer]) -> list[Box]:
    return [tuple(slice(part.start * TILE, part.stop * TILE) for part in box) for box in ndimage.find_objects(groups)]


@kernel
def _contrast(
    scaled: NDArray[np.float32], start: tuple[int, int, int], counts: tuple[int, int, int], slices: int
) -> NDArray[np.float32]:
    depth, rows, columns = scaled.shape[0], scaled.shape[1] // 4, scaled.shape[2] // 4
    sums, line = np.empty((depth, rows, columns), np.float32), np.empty(4 * columns, np.float32)
    for k in range(depth):
        for j in range(rows):
            a, b, c, d = scaled[k, 4 * j], scaled[k, 4 * j + 1], scaled[k, 4 * j + 2], scaled[k, 4 * j + 3]
            for x in range(len(line)):
                line[x] = a[x] + b[x] + c[x] + d[x]
            for i in range(columns):
                sums[k, j, i] = line[4 * i] + line[4 * i + 1] + line[4 * i + 2] + line[4 * i + 3]
    contrast = np.empty(counts, np.float32)
    for group in range(counts[0]):
        lowest = np.full((rows - 1, columns - 1), np.inf, np.float32)
        highest = np.full((rows - 1, columns - 1), -np.inf, np.float32)
        first = start[0] + group * slices
        for k in range(max(first - 1, 0), min(first + slices, depth)):
            near, far = sums[k], sums[min(k + 1, depth - 1)]
            for j in range(rows - 1):
                for i in range(columns - 1):
                    total = near[j, i] + near[j, i + 1] + near[j + 1, i] + near[j + 1, i + 1]
                    total += far[j, i] + far[j, i + 1] + far[j + 1, i] + far[j + 1, i + 1]
                    lowest[j, i], highest[j, i] = min(lowest[j, i], total), max(highest[j, i], total)
        for row in range(counts[1]):
            for column in range(counts[2]):
                top, left = (start[1] + row * TILE) // 4, (start[2] + column * TILE) // 4
                low, high = np.inf, -np.inf
                for j in range(max(top - 3, 0), min(top + 6, rows - 1)):
                    for i in range(max(left - 3, 0), min(left + 6, columns - 1)):
                        low, high = min(low, lowest[j, i]), max(high, highest[j, i])
                contrast[group, row, column] = (high - low) / 128
    return contrast
