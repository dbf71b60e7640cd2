"""Fast marching (Sethian, 1996): when a front that leaves some voxels reaches the others."""

import heapq

import numpy as np
from numpy.typing import NDArray

from bigcell.kernels import kernel
from bigcell.methods.method import Floats


def arrival_times(speed: Floats, sources: NDArray[np.bool_], z_step: float, cap: float) -> Floats:
    """The first-order solution of |grad T| = 1 / speed, with T = 0 in `sources`; infinite from `cap` on.

    Lengths are in pixels. The front does not enter a voxel whose speed is 0.
    """
    padded = np.pad(np.where(sources, np.float32(0), speed), 1)
    times = np.pad(np.where(sources, np.float32(0), np.float32(np.inf)), 1, constant_values=np.inf)
    _march(padded.ravel(), times.ravel(), (padded[0].size, padded.shape[2], 1), (float(z_step), 1.0, 1.0), float(cap))
    return times[1:-1, 1:-1, 1:-1]


@kernel
def _march(speed: Floats, times: Floats, strides: tuple[int, ...], spacing: tuple[float, ...], cap: float) -> None:
    """`times` holds only what is final. The speed is 0 in the sources and on the faces of the volume."""
    front = [(0.0, np.int64(voxel)) for voxel in np.flatnonzero(times == 0)]
    while front:
        time, voxel = heapq.heappop(front)
        if time > 0 and times[voxel] < np.inf:
            continue
        times[voxel] = time
        for stride in strides:
            for other in (voxel - stride, voxel + stride):
                if speed[other] > 0 and times[other] == np.inf:
                    trial = _upwind(times, int(other), strides, spacing, 1 / np.float64(speed[other]))
                    if trial < cap:
                        heapq.heappush(front, (trial, other))


@kernel
def _upwind(times: Floats, voxel: int, strides: tuple[int, ...], spacing: tuple[float, ...], slowness: float) -> float:
    """Solves sum(((T - t) / h)^2) = slowness^2 over the axes, with t the earlier neighbour, where it has a time."""
    a, b, c = 0.0, 0.0, -(slowness**2)
    for axis in range(3):
        earlier = np.float64(min(times[voxel - strides[axis]], times[voxel + strides[axis]]))
        if earlier < np.inf:
            weight = 1 / spacing[axis] ** 2
            a, b, c = a + weight, b + weight * earlier, c + weight * earlier**2
    return float((b + np.sqrt(max(b * b - a * c, 0.0))) / a)
