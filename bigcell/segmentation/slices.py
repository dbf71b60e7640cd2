"""The outputs of the papers' U-Nets for one block, on any device. No tile is skipped."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, box_shape, expand, relative, round_up, whole
from bigcell.methods.distance import UNIT, Maps
from bigcell.methods.method import Method
from bigcell.models.unet import UNet
from bigcell.segmentation.batches import Batch
from bigcell.segmentation.finish import finished_maps
from bigcell.segmentation.memory import State, at_level
from bigcell.segmentation.predictor import FLIPS, predictor_name
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import Levels


@dataclass(frozen=True)
class SlicePredictor:
    network: UNet
    method: Method
    device: torch.device
    dtype: torch.dtype
    batch: Batch
    flips: bool = False
    seed_threshold: float = 0.5

    @property
    def name(self) -> str:
        return predictor_name(self.device, self.dtype)

    def padded(self, core: Box) -> Box:
        """Out to whole strides."""
        stops = round_up([part.stop for part in core[1:]], [self.network.architecture.stride] * 2)
        return core[0], *(slice(part.start, stop) for part, stop in zip(core[1:], stops, strict=True))

    def seen(self, core: Box, shape: tuple[int, ...]) -> Box:
        """The planes of `core`, with a halo in y and x."""
        halo = self.network.architecture.halo
        return expand(self.padded(core), (0, halo, halo), box_shape(self.padded(whole(shape))))

    def window(self, core: Box, shape: tuple[int, ...]) -> Box:
        """All the voxels that the outputs in `core` depend on."""
        context = self.network.architecture.context
        return slice(core[0].start - context, core[0].stop + context), *self.seen(core, shape)[1:]

    def predict(
        self, scaled: NDArray[np.float32], core: Box, shape: tuple[int, ...], state: State | None = None
    ) -> tuple[Maps, State]:
        """From the voxels of `window` and the state of `seen`: the outputs of `core`, and the state of `padded`."""
        seen = self.seen(core, shape)
        scaled[:, shape[1] - seen[1].start :] = scaled[:, :, shape[2] - seen[2].start :] = 0
        work = partial(self._in_batches, scaled, state, relative(core, seen))
        return self.batch.fit(work, self.device, scaled[0].size, box_shape(core)[0])

    def predict_volume(self, grid: ModelGrid, binned: NDArray[np.float32], levels: Levels) -> Maps:
        """The maps of a whole volume that fits in memory, with nothing remembered."""
        return self.follow(grid, binned, levels, None)[0]

    def follow(
        self, grid: ModelGrid, binned: NDArray[np.float32], levels: Levels, state: State | None
    ) -> tuple[Maps, State | None]:
        """`predict_volume` for one frame after another."""
        if levels.blank:
            return np.zeros((2, *grid.shape), np.int16), state
        core = whole(grid.shape)
        scaled = grid.resample_volume(binned, levels, self.window(core, grid.shape))
        outputs, state = self.predict(scaled, core, grid.shape, state)
        return finished_maps(self.method, outputs, grid.z_step, self.seed_threshold), state

    @torch.inference_mode()
    def _in_batches(self, scaled: NDArray[np.float32], state: State | None, core: Box, size: int) -> tuple[Maps, State]:
        layout, depth, kept = self.network.architecture, box_shape(core)[0], self.padded(core)
        image = self.method.network_input(torch.from_numpy(scaled).to(self.device)).to(self.dtype)
        stacks = image.unfold(0, 1 + 2 * layout.context, 1).movedim(-1, 1)
        outputs = np.empty((layout.outputs, *box_shape(core)), np.int16)
        following = [np.empty((n, *box_shape(at_level(kept, i))), np.float16) for i, n in enumerate(layout.memory)]
        for first in range(0, depth, size):
            planes = slice(first, first + size)
            before = [torch.from_numpy(s[:, planes]).transpose(0, 1).to(self.device, self.dtype) for s in state or ()]
            values, after = self._forward(stacks[planes], before)
            values = (values[:, :, *core[1:]] * UNIT).round_().clamp_(-32767, 32767).to(torch.int16)
            outputs[:, planes] = values.transpose(0, 1).cpu().numpy()
            for level, (stored, new) in enumerate(zip(following, after, strict=False)):
                stored[:, planes] = new[:, :, *at_level(kept, level)[1:]].half().transpose(0, 1).cpu().numpy()
        return outputs, following

    def _forward(self, stacks: torch.Tensor, state: list[torch.Tensor]) -> tuple[torch.Tensor, list[torch.Tensor]]:
        assert self.method.finish
        activate = self.method.finish.activate
        outputs, following = self.network.step(stacks, state)
        views = [activate(outputs.float().contiguous())]
        for axes in FLIPS if self.flips else ():
            flipped = activate(self.network.step(stacks.flip(axes))[0].float())
            views.append(flipped.flip([axis for axis in axes if axis > 1]))
        return torch.stack(views).mean(dim=0), following
