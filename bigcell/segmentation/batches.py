"""The network's maps on a GPU: many groups of slices a pass, and only 16-bit results brought back."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, box_shape, corner, intersect, relative, shift
from bigcell.errors import BigcellError
from bigcell.methods.distance import UNIT, Maps, network_input
from bigcell.progress import log
from bigcell.segmentation.occupancy import TILE, span
from bigcell.segmentation.predictor import FLIPS, Predictor

Outcome = TypeVar("Outcome")
_threads = threading.local()


@dataclass
class Batch:
    """Shared by the threads of a process, so that a size that did not fit is not tried again."""

    pixels: int = 2**23

    def fit(self, work: Callable[[int], Outcome], device: torch.device, plane: int, groups: int) -> Outcome:
        """Calls `work` with the number of groups of slices to take in a pass, halved until the device has room."""
        while True:
            try:
                with _own_stream(device):
                    return work(max(self.pixels // plane, 1))
            except torch.OutOfMemoryError:
                if self.pixels <= 1:
                    raise BigcellError("The GPU has too little free memory for one slice. Give less --memory") from None
            # Out here, the failed pass's tensors have been let go of.
            groups = min(self.pixels // plane, groups) // 2
            self.pixels = groups * plane if groups else 1
            log.warning("The GPU ran out of memory; batches now have %d groups of slices", max(groups, 1))
            torch.cuda.empty_cache()


@dataclass(frozen=True)
class BatchPredictor(Predictor):
    batch: Batch = field(default_factory=Batch)

    def _maps(self, scaled: NDArray[np.float32], window: Box, core: Box, occupied: NDArray[np.bool_]) -> Maps | None:
        work = partial(self._in_batches, scaled, window, core, occupied)
        return self.batch.fit(work, self.device, scaled[0].size, len(occupied))

    @torch.inference_mode()
    def _in_batches(
        self, scaled: NDArray[np.float32], window: Box, core: Box, occupied: NDArray[np.bool_], size: int
    ) -> Maps | None:
        slices, context = self.network.architecture.slices, self.network.architecture.context
        image = torch.from_numpy(scaled)
        image = image.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else image
        stacks = network_input(image).to(self.dtype).unfold(0, slices + 2 * context, slices).movedim(-1, 1)
        depth, height, width = box_shape(core)
        maps = torch.zeros((2, len(occupied), slices, height, width), dtype=torch.int16, device=self.device)
        wanted = torch.from_numpy(occupied).to(self.device).repeat_interleave(TILE, 1).repeat_interleave(TILE, 2)
        groups = np.flatnonzero(occupied.any(axis=(1, 2)))
        for first in range(0, len(groups), size):
            chosen = groups[first : first + size].tolist()
            area = intersect(shift(span(occupied[chosen].any(axis=0)), corner(core[1:])), core[1:])
            seen, target = self._with_halo(area, window[1:]), relative(area, core[1:])
            values = _smoothed(self._forward(stacks[chosen, :, *relative(seen, window[1:])]), relative(area, seen))
            maps[:, chosen, :, *target] = (values * wanted[chosen, None, None, *target]).transpose(0, 1)
        # A block with nothing above the mask's threshold need not come back at all.
        if not (maps[0] > int(self.mask_threshold * UNIT)).any():
            return None
        return np.ascontiguousarray(maps.flatten(1, 2)[:, :depth].cpu().numpy())

    def _forward(self, stacks: torch.Tensor) -> torch.Tensor:
        total = self.network(stacks).float()
        for axes in FLIPS if self.flips else ():
            total += self.network(stacks.flip(axes)).flip([axis + 1 for axis in axes])
        return total / (len(FLIPS) + 1) if self.flips else total


def _own_stream(device: torch.device) -> AbstractContextManager[Any]:
    """Each thread has one, so one block's transfers overlap another's arithmetic."""
    if device.type != "cuda":
        return nullcontext()
    streams = vars(_threads).setdefault("streams", {})
    if device not in streams:
        torch.cuda.synchronize(device)  # the weights went up on another stream
        streams[device] = torch.cuda.Stream(device)
    return torch.cuda.stream(streams[device])


def _smoothed(maps: torch.Tensor, area: Box) -> torch.Tensor:
    def moved(rows: int, columns: int) -> torch.Tensor:
        y, x = shift(area, (rows, columns))
        return maps[..., y, x]

    around = moved(-1, 0) + moved(1, 0) + moved(0, -1) + moved(0, 1)
    return (UNIT / 2 * moved(0, 0) + UNIT / 8 * around).clamp_(-32767, 32767).to(torch.int16)
