"""One frame's grids and scratch arrays: all that a worker needs to know to take any of its blocks."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from bigcell.blocks.grid import BlockGrid, Index, fit_block, fit_to_chunks, round_up
from bigcell.blocks.scratch import Notes, ScratchArray
from bigcell.models.files import DEFAULT_MODEL, read_settings
from bigcell.models.settings import ModelSettings
from bigcell.segmentation import occupancy, survey
from bigcell.segmentation.scale import ModelGrid
from bigcell.settings import Settings

# The flood is the hungriest stage. This leaves room for the libraries, and for a frame of nothing but nuclei.
BYTES_PER_BLOCK_VOXEL = 100


@dataclass(frozen=True)
class Model:
    path: Path | None  # None for the shipped one, which lies wherever a worker has bigcell installed
    digest: str
    settings: ModelSettings
    device: str
    flips: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        path = settings.model or DEFAULT_MODEL
        stored = read_settings(path)
        if settings.seed_threshold:
            stored = replace(stored, thresholds=replace(stored.thresholds, seed=settings.seed_threshold))
        return cls(
            settings.model, hashlib.sha256(path.read_bytes()).hexdigest(), stored, settings.device, settings.flips
        )


@dataclass(frozen=True)
class Layout:
    """Of the source."""

    chunks: Index
    dtype: str
    whole: bool  # whether what is segmented fits 16 bits
    copied: int  # channels that the survey keeps a copy of: all or none


@dataclass(frozen=True)
class FrameJob:
    """Each stage has the blocks that suit it: the source's chunks, thin wide slabs, or cubes."""

    t: int
    grid: ModelGrid
    model: Model
    folder: Path
    source: Layout
    voxels: int  # per block
    block: Index | None  # the user's, in input voxels

    def copy_of(self, channel: int) -> ScratchArray:
        return ScratchArray(self.folder / f"channel{channel}", self.survey_blocks, self.source.dtype)

    @property
    def survey_blocks(self) -> BlockGrid:
        """In input voxels."""
        tile = tuple(t * b for t, b in zip(survey.TILE, self.grid.bins, strict=True))
        shape = self.grid.input_shape
        block = (
            round_up(self.block, tile) if self.block else fit_to_chunks(shape, self.source.chunks, tile, self.voxels)
        )
        return BlockGrid(shape, block)

    def _model_blocks(self, multiples: Index, widest: int) -> BlockGrid:
        shape = self.grid.shape
        if self.block:
            return BlockGrid(shape, round_up(np.divide(self.block, self.grid.step).tolist(), multiples))
        # Coarse model voxels each stand for several binned ones, which are read too.
        voxels = self.voxels / max(float(np.prod(np.divide(self.grid.step, self.grid.bins))), 1)
        return BlockGrid(shape, fit_block(shape, multiples, int(voxels), widest))

    @property
    def binned(self) -> ScratchArray:
        block = tuple(n // b for n, b in zip(self.survey_blocks.block, self.grid.bins, strict=True))
        dtype = np.uint16 if self.source.whole and self.grid.bins == (1, 1, 1) else np.float32
        return ScratchArray(self.folder / "binned", BlockGrid(self.grid.binned_shape, block), dtype)

    @property
    def patches(self) -> ScratchArray:
        """The survey's means, kept until the cells' brightness has been read from them."""
        blocks = self.binned.grid
        shape, block = ((z, -(-y // survey.PATCH), -(-x // survey.PATCH)) for z, y, x in (blocks.shape, blocks.block))
        return ScratchArray(self.folder / "patches", BlockGrid(shape, block), np.float32)

    @property
    def maps(self) -> ScratchArray:
        multiples = (self.model.settings.architecture.slices, occupancy.TILE, occupancy.TILE)
        widest = min(round(np.sqrt(self.voxels / 16)) + 2 * occupancy.TILE, 1088)
        return ScratchArray(self.folder / "maps", self._model_blocks(multiples, widest), np.int16, leading=(2,))

    @property
    def nodes(self) -> ScratchArray:
        return ScratchArray(self.folder / "nodes", self._model_blocks((1, 1, 1), 576), np.int32)

    def notes(self, name: str) -> Notes:
        return Notes(self.folder / "notes" / name)
