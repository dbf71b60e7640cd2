"""Brings labels from the model's grid to the input's, with smooth outlines."""

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box
from bigcell.kernels import kernel
from bigcell.methods.distance import UNIT
from bigcell.segmentation.nodes import Nodes
from bigcell.segmentation.scale import ModelGrid

# For each input voxel along an axis: the model voxel before it, the one after, and the latter's weight.
Between = tuple[NDArray[np.uintp], NDArray[np.uintp], NDArray[np.float32]]
_STRETCH = 32  # voxels of a row that are passed over together if no label is near


def model_window(grid: ModelGrid, box: Box) -> Box:
    """The model voxels that the input voxels of `box` lie between."""
    ends = (grid.model_coordinates(axis, np.array([part.start, part.stop - 1])) for axis, part in enumerate(box))
    return tuple(slice(int(first), int(np.ceil(last)) + 1) for first, last in ends)


def draw_outlines(
    labels: Nodes, cell_distance: NDArray[np.int16], grid: ModelGrid, box: Box, threshold: float
) -> NDArray[np.uint32]:
    """The labels of `box`, from arrays that hold its `model_window`."""
    betweens = []
    for axis, part in enumerate(box):
        coordinates = grid.model_coordinates(axis, np.arange(part.start, part.stop))
        before, after = np.floor(coordinates), np.ceil(coordinates)
        weights = (coordinates - before).astype(np.float32)
        betweens.append(((before - before[0]).astype(np.uintp), (after - before[0]).astype(np.uintp), weights))
    z, y, x = betweens
    result = np.zeros((len(z[0]), len(y[0]), len(x[0])), np.uint32)
    _draw(labels, cell_distance, labels.max(axis=2) > 0, z, y, x, np.float32(threshold * UNIT), result)
    return result


@kernel
def _draw(
    labels: Nodes,
    distance: NDArray[np.int16],
    filled: NDArray[np.bool_],
    z: Between,
    y: Between,
    x: Between,
    threshold: np.float32,
    result: NDArray[np.uint32],
) -> None:
    """A voxel is inside where the interpolated distance passes the threshold, and takes the nearest label.

    Distances are capped at twice the threshold, so that a sharp edge falls midway between two voxels.
    """
    width, zero, one = labels.shape[2], np.float32(0), np.float32(1)
    level, vote, winner = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.int32)
    for k in range(result.shape[0]):
        for j in range(result.shape[1]):
            near, far, upper, lower = z[0][k], z[1][k], y[0][j], y[1][j]
            if not (filled[near, upper] or filled[near, lower] or filled[far, upper] or filled[far, lower]):
                continue
            level[:], vote[:], winner[:] = 0, 0, 0
            for source in range(4):
                plane, plane_weight = (far, z[2][k]) if source & 2 else (near, one - z[2][k])
                row, row_weight = (lower, y[2][j]) if source & 1 else (upper, one - y[2][j])
                weight = plane_weight * row_weight
                if weight == 0:
                    continue
                names, depths = labels[plane, row], distance[plane, row]
                for i in range(width):
                    name, depth = names[i], max(np.float32(depths[i]), zero)
                    level[i] += weight * (min(depth, threshold + threshold) if name or depth <= threshold else zero)
                    claim = (weight if name else zero) + (vote[i] if name == winner[i] else zero)
                    winner[i] = name if claim > vote[i] else winner[i]
                    vote[i] = max(claim, vote[i])
            target = result[k, j]
            for first in range(0, len(target), _STRETCH):
                last, inside = min(first + _STRETCH, len(target)) - 1, 0
                for name in winner[x[0][first] : x[1][last] + np.uintp(1)]:
                    inside |= name
                for i in range(first, last + 1 if inside else 0):
                    left, right, share = x[0][np.uintp(i)], x[1][np.uintp(i)], x[2][np.uintp(i)]
                    if level[left] + share * (level[right] - level[left]) > threshold:
                        nearer = left if vote[left] * (one - share) >= vote[right] * share else right
                        target[np.uintp(i)] = winner[nearer]
