"""Random crops of samples, changed as another microscope might have recorded them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bigcell.methods import distance
from bigcell.methods.method import Method
from bigcell.models.settings import Architecture, UNetLayout
from bigcell.segmentation.scale import MIRROR
from bigcell.training.samples import UNKNOWN, Sample

Batch = tuple[Tensor, Tensor, Tensor]  # network input, targets, and 1 where the targets are known


@dataclass(frozen=True)
class Batches:
    method: Method = distance.METHOD
    architecture: Architecture | UNetLayout = distance.METHOD.architecture
    size: int = 16
    side: int = 80  # of a crop
    frames: int = 1  # that follow each other in a crop; in the targets they take the place of slices

    def draw(self, samples: list[Sample], rng: np.random.Generator, augment: bool = True) -> Batch:
        weights = np.array([sample.weight for sample in samples])
        crops = []
        for index in rng.choice(len(samples), self.size, p=weights / weights.sum()):
            image, truth = self._crop(samples[index], rng, augment)
            if augment:
                image = self.degrade(image, rng)
            slices, context = self.architecture.slices, self.architecture.context
            image = image.unflatten(0, (self.frames, -1)).expand(-1, slices + 2 * context, -1, -1).flatten(0, 1)
            crops.append((image, truth.expand(-1, slices * self.frames, -1, -1)))
        images, truths = (torch.stack(parts) for parts in zip(*crops, strict=True))
        return self.method.network_input(images), truths[:, :-1], (truths[:, -1:] > 0.99).float()

    def warp(self, rng: np.random.Generator) -> np.ndarray:
        """From a crop's pixels to the sample's: scaled, stretched and rotated."""
        if rng.random() >= 0.6:
            return np.eye(2)
        return rotation(rng.uniform(0, 2 * np.pi)) * np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.07, 2)).clip(0.55, 1.6)

    def turn(self, stack: Tensor, rng: np.random.Generator) -> Tensor:
        stack = stack.flip([axis for axis in (1, 2) if rng.random() < 0.5])
        return stack.transpose(1, 2) if rng.random() < 0.5 else stack

    def degrade(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        return _degrade(image, rng)

    def _crop(self, sample: Sample, rng: np.random.Generator, augment: bool) -> tuple[Tensor, Tensor]:
        """A 2D image gives one plane for each frame."""
        shape, side = np.array(sample.image.shape), self.side
        slices, context = self.architecture.slices, self.architecture.context
        centre = rng.integers(shape)
        if len(sample.centres) and rng.random() < 0.7:
            scatter = np.array([3, side * 3 // 8, side * 3 // 8])
            centre = sample.centres[rng.integers(len(sample.centres))] + rng.integers(-scatter, scatter + 1)
        planes = middle = np.zeros(1, int)
        if shape[0] > 1:
            skip = 2 if augment and sample.z_step < 2.6 and rng.random() < 0.15 else 1
            offsets = (np.arange(-context, slices + context) - slices // 2) * skip
            planes = (centre[0] + offsets * (rng.choice([-1, 1]) if augment else 1)).clip(0, shape[0] - 1)
            middle = planes[context:][:slices]

        matrix = self.warp(rng) if augment else np.eye(2)
        reach = np.ceil(np.abs(matrix).sum(axis=1) * side / 2).astype(int)
        inset = np.minimum(side // 2 - MIRROR, shape[1:] // 2)
        centre = centre[1:].clip(inset, shape[1:] - inset)
        start, stop = (centre - reach).clip(0), np.minimum(centre + reach, shape[1:])
        window, frames = (slice(start[0], stop[0]), slice(start[1], stop[1])), sample.around(self.frames, rng)
        images = np.concatenate([frame.image[planes, *window] for frame in frames])
        targets = np.concatenate([frame.targets[:, middle, *window] for frame in frames], axis=1)
        known = np.concatenate([frame.labels[middle, *window] != UNKNOWN for frame in frames]) * np.uint8(255)
        stack = torch.cat([torch.from_numpy(part).float() for part in (images, *targets, known)])

        steps = np.arange(side) - side // 2
        positions = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1) @ matrix.T + centre - start
        grid = torch.from_numpy(((positions + 0.5) / (stop - start) * 2 - 1)[None, ..., ::-1].astype(np.float32))
        stack = functional.grid_sample(stack[None], grid, padding_mode="reflection", align_corners=False)[0]
        stack = self.turn(stack, rng) if augment else stack
        return stack[: len(images)], stack[len(images) :].reshape(-1, len(known), side, side) / 255


def rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def blur(image: Tensor, sigma: float) -> Tensor:
    steps = torch.arange(image.shape[-1])
    weights = torch.exp(-0.5 * ((steps[:, None] - steps) / sigma) ** 2).clamp(min=1e-12)
    weights /= weights.sum(dim=1, keepdim=True)
    return weights @ image @ weights.T


def _degrade(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Contrast, blur, haze, dimming, noise, and errors of the survey's levels."""

    def noise(*shape: int) -> Tensor:
        return torch.from_numpy(rng.standard_normal(shape, np.float32))

    if rng.random() < 0.3:
        image = image.sign() * image.abs() ** float(np.exp(rng.uniform(-0.3, 0.35)))
    if rng.random() < 0.2:
        image = blur(image, rng.uniform(0.4, 1.1))
    if rng.random() < 0.15:
        image = image + rng.uniform(0.1, 0.8) * blur(image.mean(dim=0).clamp(0, 2), rng.uniform(4, 14))
    if rng.random() < 0.3:
        ramp = torch.linspace(-1, 1, image.shape[-1]) * rng.normal(0, 0.5)
        image = image * torch.exp(ramp + torch.linspace(-1, 1, len(image))[:, None, None] * rng.normal(0, 0.2))
    if rng.random() < 0.3:
        spread = (image.clamp(min=0) + rng.uniform(0.02, 1)).sqrt() * float(np.exp(rng.uniform(-4.5, -2)))
        image = image + spread * noise(*image.shape)
    image = image * float(np.exp(rng.normal(0, 0.3) if rng.random() < 0.85 else rng.uniform(-1.6, 1.1)))
    if rng.random() < 0.4:
        image = image + rng.uniform(-0.01, 0.02) + (rng.uniform(0, 0.35) if rng.random() < 0.3 else 0)
    if rng.random() < 0.05:
        image[tuple(rng.integers(n, size=4) for n in image.shape)] = 6
    return image
