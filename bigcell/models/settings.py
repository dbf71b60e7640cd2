"""What a model file says about its network and how to use it. Importing this does not import torch."""

from dataclasses import dataclass, field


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
class Thresholds:
    mask: float = 0.09
    seed: float = 0.45
    smallest_seed: int = 3  # voxels
    peak: float = 0.55  # objects whose cell distance stays below this are dropped
    debris: float = 0.04  # objects below this share of the frame's typical volume are dropped
    split: float = 4 / 3  # objects above this many times the frame's mean volume may be merged in z


@dataclass(frozen=True)
class ModelSettings:
    method: str = "distance"
    architecture: Architecture = field(default_factory=Architecture)
    thresholds: Thresholds = field(default_factory=Thresholds)
    diameter: float = 12.0  # pixels across a nucleus, as the network sees volumes
    flat_diameter: float = 16.0  # the same for 2D images, which can afford more
    size_correction: float = 1.0  # the annotated diameter over the one that its own labels give
    z_step: float = 2.0  # pixels; planes closer than this are merged
