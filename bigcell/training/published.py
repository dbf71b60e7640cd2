"""The schedule and augmentations of Scherr and others. They give each augmentation's chance; the amounts are ours."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bigcell.blocks.grid import round_up
from bigcell.methods.method import Method
from bigcell.models.settings import Architecture, UNetLayout
from bigcell.training.augment import Batches, blur, rotation
from bigcell.training.loop import History, Schedule
from bigcell.training.samples import Sample

_BATCH, _CROP, _EPOCHS = 8, 256, 200
_SHORTEST_EPOCH = 27  # steps; that of their 216 crops
_FIRST_RATE, _LAST_RATE, _FACTOR, _PLATEAU = 8e-4, 6e-5, 0.25, 12


@dataclass(frozen=True)
class PublishedSchedule(Schedule):
    """Adam, validated after each epoch."""

    patience: int = 28
    muon: bool = False
    betas: tuple[float, float] = (0.9, 0.999)
    epoch: int = _SHORTEST_EPOCH  # steps

    @classmethod
    def of(cls, training: list[Sample], steps: int | None, rate: float, seed: int) -> Self:
        """An epoch has as many pixels as were annotated."""
        pixels = sum(int(np.count_nonzero(sample.labels >= 0)) for sample in training)
        epoch = max(math.ceil(pixels / _CROP**2 / _BATCH), _SHORTEST_EPOCH)
        return cls(min(steps or _EPOCHS * epoch, _EPOCHS * epoch), rate, seed, adam_rate=_FIRST_RATE, epoch=epoch)

    @property
    def every(self) -> int:
        return self.epoch

    @property
    def held_out_batches(self) -> int:
        return min(max(min(self.epoch, self.steps) // 4, 2), 64)

    def rate_at(self, step: int, history: History) -> float:
        rate, best, waited = self.rate, math.inf, 0
        for loss in history.validation:
            best, waited = (loss, 0) if loss < best else (best, waited + 1)
            if waited == _PLATEAU:
                rate, waited = max(rate * _FACTOR, _LAST_RATE / self.adam_rate), 0
        return rate

    def averaging(self, step: int) -> float:
        return 1.0


@dataclass(frozen=True)
class PublishedBatches(Batches):
    @classmethod
    def of(cls, method: Method, architecture: Architecture | UNetLayout, training: list[Sample]) -> Self:
        """Crops are smaller only if all images are."""
        widest = max(max(sample.image.shape[1:]) for sample in training)
        return cls(method, architecture, _BATCH, min(round_up([widest], [architecture.stride])[0], _CROP))

    def warp(self, rng: np.random.Generator) -> np.ndarray:
        matrix = np.eye(2)
        if rng.random() < 0.75:
            matrix = (np.diag([-1, 1]) @ rotation(np.pi / 2 * rng.integers(4))).round()
            matrix = matrix if rng.random() < 4 / 7 else rotation(np.pi / 2 * rng.integers(1, 4)).round()
        if rng.random() < 0.3:
            matrix = matrix * rng.uniform(0.85, 1.15, 2)
        return matrix @ rotation(rng.uniform(-np.pi / 4, np.pi / 4)) if rng.random() < 0.3 else matrix

    def turn(self, stack: Tensor, rng: np.random.Generator) -> Tensor:
        return stack  # `warp` has flipped it

    def degrade(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.3:
            image = ((image - image.mean()) * rng.uniform(0.75, 1.25) + image.mean()).clamp(0, 1) ** rng.uniform(
                0.7, 1.3
            )
        if rng.random() < 0.3:
            image = blur(image, rng.uniform(0.5, 2))
        if rng.random() < 0.3:
            image = image + rng.uniform(0.01, 0.05) * image.max() * torch.from_numpy(
                rng.standard_normal(image.shape, np.float32)
            )
        return image.clamp(0, 1)
