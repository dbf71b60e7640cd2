"""The grid on which a frame is predicted and flooded: the one where nuclei have the model's size."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, box_shape, whole
from bigcell.kernels import kernel
from bigcell.models.settings import ModelSettings
from bigcell.segmentation.survey import Levels

Taps = tuple[NDArray[np.intp], NDArray[np.float32]]

# Ratios this close to a plain binning are rounded to it: faster, sharper, and within what models learn.
_TOLERANCE_Z, _TOLERANCE_YX = 1.25, 1.1
# Pixels by which the network sees the frame mirrored at its sides, so that a cut nucleus looks whole.
MIRROR = 8


@dataclass(frozen=True)
class ModelGrid:
    """Input is binned by powers of two while it is read, and interpolated the rest of the way later."""

    input_shape: Index
    step: tuple[float, ...]  # input voxels per model voxel
    z_step: float = 1.0  # pixels between its planes

    @classmethod
    def fit(cls, shape: Index, voxel_size: tuple[float, ...], diameter: float, model: ModelSettings) -> Self:
        pixel = diameter / (model.flat_diameter if shape[0] == 1 else model.diameter)
        # Planes are merged but never invented, and at least one remains.
        step_z = min(max(pixel * model.z_step / voxel_size[0], 1.0), shape[0])
        steps_yx = (_snap(pixel / size, _TOLERANCE_YX) for size in voxel_size[1:])
        step = _snap(step_z, _TOLERANCE_Z), *steps_yx
        return cls(shape, step, voxel_size[0] * step[0] / (voxel_size[1] * step[1]))

    @property
    def bins(self) -> Index:
        return tuple(2 ** int(np.log2(max(step, 1))) for step in self.step)

    @property
    def binned_shape(self) -> Index:
        return tuple(-(-n // b) for n, b in zip(self.input_shape, self.bins, strict=True))

    @property
    def shape(self) -> Index:
        return tuple(max(round(n / s), 1) for n, s in zip(self.input_shape, self.step, strict=True))

    def model_coordinates(self, axis: int, voxels: NDArray[np.intp]) -> NDArray[np.float64]:
        """Where the centres of input voxels lie on this grid."""
        return ((voxels + 0.5) / self.step[axis] - 0.5).clip(0, self.shape[axis] - 1)

    def taps(self, axis: int, part: slice) -> Taps:
        """For each model voxel, the binned voxels that it is a weighted mean of.

        Past the frame, rows and columns are mirrored and the last plane repeats.
        """
        ratio = self.step[axis] / self.bins[axis]
        voxels, length = np.arange(part.start, part.stop), self.shape[axis]
        if axis > 0:
            voxels = np.minimum(voxels % (2 * length), (-1 - voxels) % (2 * length))
        voxels = voxels.clip(0, length - 1)
        centres = (voxels[:, None] + 0.5) * ratio - 0.5
        sources = np.floor(centres).astype(np.intp) + (np.arange(1) if ratio == 1 else np.arange(-1, 3))
        weights = (1 - np.abs(sources - centres) / max(ratio, 1)).clip(0)
        weights /= weights.sum(axis=1, keepdims=True)
        return sources.clip(0, self.binned_shape[axis] - 1), weights.astype(np.float32)

    def noise(self, levels: Levels) -> float:
        """The standard deviation that a model voxel adds to a mean of many, on the scale of `resample`."""
        return float(levels.noise / (levels.high - levels.low) * np.sqrt(np.prod(np.divide(self.bins, self.step))))

    def binned_box(self, box: Box) -> Box:
        """What `resample` needs in order to give `box`."""
        sources = (self.taps(axis, part)[0] for axis, part in enumerate(box))
        return tuple(slice(int(s.min()), int(s.max()) + 1) for s in sources)

    def resample(self, binned: NDArray[Any], box: Box, levels: Levels) -> NDArray[np.float32]:
        """The model voxels of `box`, which may reach past the frame, with the low level at 0 and the high at 1."""
        z, y, x = ((s - s.min(), w) for s, w in (self.taps(axis, part) for axis, part in enumerate(box)))
        gain = 1 if levels.blank else 1 / (levels.high - levels.low)
        result = np.empty(box_shape(box), np.float32)
        _interpolate(binned, z, y, x, (np.float32(levels.low), np.float32(gain), np.float32(levels.noise)), result)
        return result

    def resample_volume(self, binned: NDArray[np.float32], levels: Levels, box: Box = ()) -> NDArray[np.float32]:
        """`resample` from a whole volume, of all of it unless a box is given."""
        box = box or whole(self.shape)
        return self.resample(np.ascontiguousarray(binned[self.binned_box(box)]), box, levels)


def _snap(step: float, tolerance: float) -> float:
    binning = 2.0 ** max(round(np.log2(step)), 0)
    return binning if 1 / tolerance < step / binning < tolerance else float(step)


@kernel
def _interpolate(
    binned: NDArray[Any], z: Taps, y: Taps, x: Taps, levels: tuple[np.float32, ...], result: NDArray[np.float32]
) -> None:
    low, gain, noise = levels
    row = np.empty(binned.shape[2], np.float32)
    columns, weights = x
    # What is far darker than the background is padding. It becomes the background's mean, and so has no edge.
    darkest, background = np.float32(-4) * noise, np.float32(0.5) * noise
    for k in range(result.shape[0]):
        for j in range(result.shape[1]):
            row[:] = 0
            for a in range(z[0].shape[1]):
                for b in range(y[0].shape[1]):
                    weight = z[1][k, a] * y[1][j, b] * gain
                    if weight > 0:
                        source = binned[z[0][k, a], y[0][j, b]]
                        for i in range(len(row)):
                            value = np.float32(source[i]) - low
                            row[i] += weight * (background if value < darkest else value)
            target = result[k, j]
            if columns.shape[1] == 1:
                for i in range(len(target)):
                    target[i] = row[np.uintp(columns[i, 0])]
            else:
                for i in range(len(target)):
                    total = np.float32(0)
                    for c in range(4):
                        total += weights[i, c] * row[np.uintp(columns[i, c])]
                    target[i] = total
