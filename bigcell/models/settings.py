"""What a model file says about its network and how to use it. Importing this does not import torch."""

from dataclasses import dataclass, field
from typing import ClassVar


@dataclass(frozen=True)
class Architecture:
    """A U-Net on slices, with one encoder and a decoder for each map."""

    widths: tuple[int, ...] = (32, 64, 96)  # of the encoder, at 1/2, 1/4, ... of the resolution
    decoders: tuple[tuple[int, ...], ...] = ((32, 64), (32, 32))  # widths, finest first
    slices: int = 2  # predicted in one pass
    context: int = 4  # further slices seen on either side

    @property
    def stride(self) -> int:
        return 2 ** len(self.widths)

    @property
    def halo(self) -> int:
        """Pixels around a stride-aligned window that its smoothed output depends on."""
        return 5 * self.stride


@dataclass(frozen=True)
class UNetLayout:
    """The papers' U-Nets, which predict one plane at a time, at full resolution."""

    heads: tuple[int, ...]  # the channels of each decoder
    width: int = 64  # at full resolution; it doubles at each further level
    levels: int = 5
    context: int = 0  # further planes seen on either side
    pooling: bool = False  # max pooling, instead of convolutions with a stride
    fusion: bool = False  # whether a last block makes one more output from a linear head and a sigmoid one
    recurrent: bool = False  # whether each level of the encoder starts with a convolutional LSTM
    remembers: bool = False  # whether those keep their state from frame to frame

    slices: ClassVar[int] = 1

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(self.width << level for level in range(self.levels))

    @property
    def outputs(self) -> int:
        return sum(self.heads) + self.fusion

    @property
    def memory(self) -> tuple[int, ...]:
        """The channels of the state at each level."""
        return tuple(2 * width for width in self.widths) if self.remembers else ()

    @property
    def stride(self) -> int:
        return 2 ** (self.levels - 1)

    @property
    def halo(self) -> int:
        """Pixels around a stride-aligned window that its outputs depend on."""
        return (6 if self.pooling else 7) * self.stride


@dataclass(frozen=True)
class Thresholds:
    mask: float = 0.09
    seed: float = 0.45
    smallest_seed: int = 3  # voxels
    peak: float = 0.55  # objects whose cell distance stays below this are dropped
    debris: float = 0.04  # objects below this share of the frame's typical volume are dropped
    split: float | None = 4 / 3  # objects above this many times the frame's mean volume may be merged in z
    stacked: bool = True  # whether only tall ones are split, and only into parts above one another


@dataclass(frozen=True)
class ModelSettings:
    method: str = "distance"
    architecture: Architecture | UNetLayout = field(default_factory=Architecture)
    thresholds: Thresholds = field(default_factory=Thresholds)
    diameter: float = 12.0  # pixels across a nucleus, as the network sees volumes
    flat_diameter: float = 16.0  # the same for 2D images, which can afford more
    size_correction: float = 1.0  # the annotated diameter over the one that its own labels give
    z_step: float = 2.0  # pixels; planes closer than this are merged
    faint: bool = False  # whether it learned nuclei in tiles that look like noise, which then cannot be skipped
    # Pixels across a nucleus in the training images. If given, a run takes it for the movie's, and estimates none.
    usual_diameter: float | None = None
    usual_micrometres: float | None = None  # the same, for a movie that is calibrated

    @property
    def remembers(self) -> bool:
        return isinstance(self.architecture, UNetLayout) and self.architecture.remembers
