"""A recurrent network's state after a frame: a frame-wide array for each scale, read back with halos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, Box, Index, box_shape, round_up, whole
from bigcell.blocks.scratch import ScratchArray
from bigcell.models.settings import UNetLayout

State = list[NDArray[np.float16]]  # of each scale: channels, Z, Y, X


def at_level(box: Box, level: int) -> Box:
    """`box` lies on whole strides."""
    return box[0], *(slice(part.start >> level, part.stop >> level) for part in box[1:])


@dataclass(frozen=True)
class Memory:
    folder: Path
    blocks: BlockGrid  # those that the frame was predicted in
    layout: UNetLayout

    def _arrays(self) -> list[ScratchArray]:
        multiples = (1, self.layout.stride, self.layout.stride)
        boxes = whole(round_up(self.blocks.shape, multiples)), whole(self.blocks.block)
        return [
            ScratchArray(self.folder / str(i), BlockGrid(*(box_shape(at_level(b, i)) for b in boxes)), np.float16, (n,))
            for i, n in enumerate(self.layout.memory)
        ]

    def read(self, box: Box) -> State:
        return [array.read(at_level(box, level)) for level, array in enumerate(self._arrays())]

    def write(self, index: Index, state: State) -> None:
        for array, values in zip(self._arrays(), state, strict=True):
            array.write(index, values)

    def is_complete(self) -> bool:
        return all(array.holds(array.grid.box(index)) for array in self._arrays() for index in array.grid.indices())
