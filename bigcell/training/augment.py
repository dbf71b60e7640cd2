"""Random crops of samples, changed as another microscope might have recorded them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bigcell.methods import distance
from bigcell.models.settings import Architecture
from bigcell.segmentation.scale import MIRROR
from bigcell.training.samples import UNKNOWN, Sample

CROP = 80
Batch = tuple[Tensor, Tensor, Tensor]  # network input, targets, and 1 where the targets are known


def draw_batch(
    samples: list[Sample],
    size: int,
    architecture: Architecture,
    rng: np.random.Generator,
    augment: bool = True,
) -> Batch:
    weights = np.array([sample.weight for sample in samples])
    crops = []
    for index in rng.choice(len(samples), size, p=weights / weights.sum()):
        sample = samples[index]
        image, truth = _crop(sample, architecture, rng, augment)
        if augment:
            image = _degrade(image, rng)
        slices = architecture.slices
        crops.append((image.expand(slices + 2 * architecture.context, -1, -1), truth.expand(-1, slices, -1, -1)))
    images, truths = (torch.stack(parts) for parts in zip(*crops, strict=True))
    return distance.network_input(images), truths[:, :2], (truths[:, 2:] > 0.99).float()


def _crop(sample: Sample, architecture: Architecture, rng: np.random.Generator, augment: bool) -> tuple[Tensor, Tensor]:
    """Flipped, scaled, stretched and rotated. A 2D image gives one plane."""
    shape = np.array(sample.image.shape)
    centre = rng.integers(shape)
    if len(sample.centres) and rng.random() < 0.7:
        centre = sample.centres[rng.integers(len(sample.centres))] + rng.integers((-3, -30, -30), (4, 31, 31))
    planes = middle = np.zeros(1, int)
    if shape[0] > 1:
        skip = 2 if augment and sample.z_step < 2.6 and rng.random() < 0.15 else 1
        offsets = np.arange(-architecture.context, architecture.slices + architecture.context)
        offsets = (offsets - architecture.slices // 2) * skip * (rng.choice([-1, 1]) if augment else 1)
        planes = (centre[0] + offsets).clip(0, shape[0] - 1)
        middle = planes[architecture.context :][: architecture.slices]

    matrix = np.eye(2)
    if augment and rng.random() < 0.6:
        angle = rng.uniform(0, 2 * np.pi)
        matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix *= np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.07, 2)).clip(0.55, 1.6)
    reach = np.ceil(np.abs(matrix).sum(axis=1) * CROP / 2).astype(int)
    inset = np.minimum(CROP // 2 - MIRROR, shape[1:] // 2)
    centre = centre[1:].clip(inset, shape[1:] - inset)
    start, stop = (centre - reach).clip(0), np.minimum(centre + reach, shape[1:])
    window = slice(start[0], stop[0]), slice(start[1], stop[1])
    known = (sample.labels[middle, *window] != UNKNOWN) * np.uint8(255)
    parts = [sample.image[planes, *window], *sample.targets[:, middle, *window], known]
    stack = torch.cat([torch.from_numpy(part).float() for part in parts])

    steps = np.arange(CROP) - CROP // 2
    positions = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1) @ matrix.T + centre - start
    grid = torch.from_numpy(((positions + 0.5) / (stop - start) * 2 - 1)[None, ..., ::-1].astype(np.float32))
    stack = functional.grid_sample(stack[None], grid, padding_mode="reflection", align_corners=False)[0]
    if augment:
        stack = stack.flip([axis for axis in (1, 2) if rng.random() < 0.5])
        stack = stack.transpose(1, 2) if rng.random() < 0.5 else stack
    return stack[: len(planes)], stack[len(planes) :].reshape(3, len(middle), CROP, CROP) / 255


def _blur(image: Tensor, sigma: float) -> Tensor:
    steps = torch.arange(CROP)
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
        image = _blur(image, rng.uniform(0.4, 1.1))
    if rng.random() < 0.15:
        image = image + rng.uniform(0.1, 0.8) * _blur(image.mean(dim=0).clamp(0, 2), rng.uniform(4, 14))
    if rng.random() < 0.3:
        ramp = torch.linspace(-1, 1, CROP) * rng.normal(0, 0.5)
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
