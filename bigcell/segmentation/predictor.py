"""The network's maps for one block of the model's grid."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, box_shape, corner, intersect, relative, round_up, shift, whole
from bigcell.kernels import kernel
from bigcell.methods.distance import UNIT, Maps, network_input
from bigcell.models.integers import IntegerNetwork
from bigcell.models.network import Network
from bigcell.segmentation.occupancy import TILE, cover, occupied_tiles
from bigcell.segmentation.scale import MIRROR, ModelGrid
from bigcell.segmentation.survey import Levels

FLIPS = ((2,), (3,), (1, 2, 3))  # axes of (batch, slices, y, x)


def predictor_name(device: torch.device, dtype: torch.dtype) -> str:
    return f"{device.type} {str(dtype).removeprefix('torch.')}"


@dataclass(frozen=True)
class Predictor:
    network: Network
    device: torch.device
    dtype: torch.dtype
    flips: bool = False
    mask_threshold: float = 0
    integers: IntegerNetwork | None = None  # takes the network's place, if the dtype is uint8
    faint: bool = False  # as in `ModelSettings`

    @property
    def name(self) -> str:
        return predictor_name(self.device, self.dtype)

    def window(self, core: Box, shape: tuple[int, ...]) -> Box:
        """All that the maps in `core` depend on. `core` starts on a whole tile and group of slices."""
        architecture = self.network.architecture
        planes = round_up(box_shape(core)[:1], [architecture.slices])[0]
        depth = slice(core[0].start - architecture.context, core[0].start + planes + architecture.context)
        ends = round_up([n + MIRROR for n in shape[1:]], [architecture.stride] * 2)
        mirrored = tuple(slice(-round_up([MIRROR], [architecture.stride])[0], end) for end in ends)
        return depth, *self._with_halo(core[1:], mirrored)

    def _with_halo(self, area: Box, limits: Box) -> Box:
        halo, stride = self.network.architecture.halo, self.network.architecture.stride
        return intersect(tuple(slice(p.start - halo, -(-p.stop // stride) * stride + halo) for p in area), limits)

    def predict(self, scaled: NDArray[np.float32], window: Box, core: Box, noise: float) -> Maps | None:
        """Maps of `core` from the voxels of `window`, or None if nothing there stands out from the noise."""
        noise = 0.0 if self.faint else noise
        occupied = occupied_tiles(scaled, relative(core, window), self.network.architecture.slices, noise)
        return self._maps(scaled, window, core, occupied) if occupied.any() else None

    def _maps(self, scaled: NDArray[np.float32], window: Box, core: Box, occupied: NDArray[np.bool_]) -> Maps | None:
        """One group of slices at a time, which stays in a CPU's cache."""
        architecture = self.network.architecture
        slices, context = architecture.slices, architecture.context
        image = torch.empty(scaled.shape, dtype=self.dtype)
        for plane, values in zip(image, torch.from_numpy(scaled), strict=True):
            plane.copy_(self.integers.to_bytes(network_input(values)) if self.integers else network_input(values))
        maps = np.zeros((2, *box_shape(core)), np.int16)
        for group, tiles in enumerate(occupied):
            first = group * slices
            for part in cover(tiles, architecture.halo):
                area = intersect(shift(part, corner(core[1:])), core[1:])
                seen = self._with_halo(area, window[1:])
                packed = self._run(image[None, first : first + slices + 2 * context, *relative(seen, window[1:])])
                inside, target = relative(area, seen), relative(area, core[1:])
                for index, values in enumerate(packed):
                    planes = maps[index, first : first + slices]
                    _unpack(values, (inside[0].start, inside[1].start), planes, *_ends(target))
            for row, column in np.argwhere(~tiles) * TILE if tiles.any() else ():
                maps[:, first : first + slices, row : row + TILE, column : column + TILE] = 0
        return maps

    def predict_volume(self, grid: ModelGrid, binned: NDArray[np.float32], levels: Levels) -> Maps:
        """The maps of a whole volume that fits in memory."""
        core = whole(grid.shape)
        window = self.window(core, grid.shape)
        maps = None
        if not levels.blank:
            maps = self.predict(grid.resample_volume(binned, levels, window), window, core, grid.noise(levels))
        return np.zeros((2, *grid.shape), np.int16) if maps is None else maps

    @torch.inference_mode()
    def _run(self, stack: torch.Tensor) -> list[NDArray[np.float32]]:
        """Each map as (y / 2, x / 2, slice, 2, 2)."""
        total = self._packed(stack)
        if self.flips:
            for axes in FLIPS:
                # Flipping an axis also swaps the two pixels, or the slices, that a packed entry holds.
                back = [packed for axis in axes for packed in {1: (2,), 2: (0, 3), 3: (1, 4)}[axis]]
                total = [a + b.flip(back) for a, b in zip(total, self._packed(stack.flip(axes)), strict=True)]
            total = [values / 4 for values in total]
        return [values.contiguous().numpy() for values in total]

    def _packed(self, stack: torch.Tensor) -> list[torch.Tensor]:
        return [
            m[0].permute(1, 2, 0).float().unflatten(2, (-1, 2, 2))
            for m in (self.integers or self.network).packed(stack)
        ]


def _ends(area: Box) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in area)


@kernel
def _unpack(
    packed: NDArray[np.float32],
    start: tuple[int, int],
    planes: Maps,
    rows: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    """Smooth `packed` within each plane, and store it from `start` onwards in the rows and columns given."""
    width, slices = columns[1] - columns[0], packed.shape[2]
    lines = np.empty((3, slices, 2 * packed.shape[1]), np.float32)
    for step in range(-1, rows[1] - rows[0] + 1):
        y, newest = start[0] + step, lines[(step + 1) % 3]
        source = packed[y // 2]
        for x in range(len(source)):
            for k in range(slices):
                newest[k, 2 * x], newest[k, 2 * x + 1] = source[x, k, y & 1, 0], source[x, k, y & 1, 1]
        for k in range(len(planes) if step > 0 else 0):
            above, middle = lines[(step - 1) % 3, k, start[1] - 1 :], lines[step % 3, k, start[1] - 1 :]
            below, target = newest[k, start[1] - 1 :], planes[k, rows[0] + step - 1, columns[0] :]
            for x in range(width):
                around = above[x + 1] + below[x + 1] + middle[x] + middle[x + 2]
                value = np.float32(UNIT / 2) * middle[x + 1] + np.float32(UNIT / 8) * around
                target[x] = np.int16(min(max(value, np.float32(-32767)), np.float32(32767)))
