"""One frame's grids and scratch arrays: all that a worker needs to know to take any of its blocks."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from bigcell.blocks.grid import BlockGrid, Index, fit_block, fit_to_chunks, round_up
from bigcell.blocks.scratch import Notes, ScratchArray
from bigcell.errors import InputError
from bigcell.methods.method import Method, method_named
from bigcell.models.files import DEFAULT_MODEL, read_settings
from bigcell.models.settings import ModelSettings, UNetLayout
from bigcell.movie.movie import Movie
from bigcell.segmentation import occupancy, survey
from bigcell.segmentation.scale import ModelGrid
from bigcell.settings import Settings

# The flood is the hungriest stage. This leaves room for the libraries, and for a frame of nothing but nuclei.
BYTES_PER_BLOCK_VOXEL = 100
# Of a U-Net's features, for each pixel of a plane and each channel of its first layer.
_BYTES_PER_CHANNEL = 48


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
        if settings.preset and stored.method != settings.preset:
            cause = f"{path} was not trained that way" if settings.model else "none comes with bigcell"
            raise InputError(
                f"--preset paper needs the paper's network, and {cause}. Train one on your own masks with "
                "`bigcell train DATA MODEL --preset paper`, and give it as --model. The paper's tracker alone needs "
                "none: `bigcell segment` without the preset, then `bigcell track --preset paper`."
            )
        if settings.flips and stored.remembers:
            raise InputError(f"{path} is recurrent, and has no memory of flipped frames. Leave out --flips.")
        if settings.seed_threshold:
            stored = replace(stored, thresholds=replace(stored.thresholds, seed=settings.seed_threshold))
        return cls(
            settings.model, hashlib.sha256(path.read_bytes()).hexdigest(), stored, settings.device, settings.flips
        )

    @property
    def method(self) -> Method:
        return method_named(self.settings.method)

    def fixed_diameter(self, given: float | None, movie: Movie) -> float | None:
        """The diameter of all frames, in the movie's units; None if it is to be estimated."""
        pixels, micrometres = self.settings.usual_diameter, self.settings.usual_micrometres
        return given or (movie.calibrated and micrometres) or (pixels and pixels * movie.voxel_size[2])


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

    def _model_blocks(self, multiples: Index, widest: int, share: float = 1) -> BlockGrid:
        shape = self.grid.shape
        if self.block:
            return BlockGrid(shape, round_up(np.divide(self.block, self.grid.step).tolist(), multiples))
        # Coarse model voxels each stand for several binned ones, which are read too.
        voxels = share * self.voxels / max(float(np.prod(np.divide(self.grid.step, self.grid.bins))), 1)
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
    def outputs(self) -> ScratchArray:
        """Of a method that has a finish. Blocks are as wide as the network's features and its state allow."""
        layout = self.model.settings.architecture
        assert isinstance(layout, UNetLayout)
        side = np.sqrt(self.voxels * BYTES_PER_BLOCK_VOXEL / 2 / (_BYTES_PER_CHANNEL * layout.width))
        widest = int(np.clip(side - 2 * layout.halo, 128, 1024))
        blocks = self._model_blocks((1, layout.stride, layout.stride), widest, 1 / (1 + sum(layout.memory) / 40))
        return ScratchArray(self.folder / "outputs", blocks, np.int16, leading=(layout.outputs,))

    @property
    def maps(self) -> ScratchArray:
        if self.model.method.finish:
            return ScratchArray(self.folder / "maps", self._model_blocks((1, 1, 1), 320, 0.5), np.int16, leading=(2,))
        multiples = (self.model.settings.architecture.slices, occupancy.TILE, occupancy.TILE)
        widest = min(round(np.sqrt(self.voxels / 16)) + 2 * occupancy.TILE, 1088)
        return ScratchArray(self.folder / "maps", self._model_blocks(multiples, widest), np.int16, leading=(2,))

    @property
    def nodes(self) -> ScratchArray:
        return ScratchArray(self.folder / "nodes", self._model_blocks((1, 1, 1), 576), np.int32)

    def notes(self, name: str) -> Notes:
        return Notes(self.folder / "notes" / name)
