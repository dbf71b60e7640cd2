"""Fits the tracker's networks to examples."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bigcell.kernels import kernel
from bigcell.tracking.marginals import SCORE_LIMIT, event_probabilities
from bigcell.tracking.model import EVENT_NETWORKS, Layers
from bigcell.training.tracker_examples import Lesson

HIDDEN = {
    "end": (24,),
    "appear": (24,),
    "link": (64, 32),
    "division": (64, 32),
    "false": (24,),
    "confidence": (16,),
}
EVENTS_PER_UPDATE = 8000


class Network:
    """One of the model's perceptrons, in torch."""

    def __init__(self, name: str, inputs: int, start: Layers | None, rng: Generator) -> None:
        sizes = pairwise([inputs, *HIDDEN[name], 1])
        start = start or [(rng.normal(0, a**-0.5, (a, b)), np.zeros(b)) for a, b in sizes]
        self.tensors = [torch.tensor(a, dtype=torch.float32, requires_grad=True) for layer in start for a in layer]

    def __call__(self, inputs: NDArray) -> torch.Tensor:
        values = torch.from_numpy(inputs)
        for index in range(0, len(self.tensors), 2):
            values = torch.addmm(self.tensors[index + 1], values.relu_() if index else values, self.tensors[index])
        return values[:, 0]

    def layers(self) -> Layers:
        arrays = [tensor.detach().numpy().copy() for tensor in self.tensors]
        return list(zip(arrays[::2], arrays[1::2], strict=True))


def fit_events(
    lessons: list[Lesson], start: dict[str, Layers], epochs: int, rate: float, rng: Generator
) -> dict[str, Layers]:
    """Make the true events likely, once they have competed with the others of their step."""
    networks = {name: Network(name, lessons[0].inputs[name].shape[1], start.get(name), rng) for name in EVENT_NETWORKS}
    batches = [batch for _ in range(epochs) for batch in _batches(lessons, rng)]
    tensors = [tensor for network in networks.values() for tensor in network.tensors]
    for index in _descend(tensors, len(batches), rate, decay=0.05):
        batch = batches[index]
        outputs, scores = [], []
        for name, network in networks.items():
            inputs = [lesson.inputs[name] for lesson in batch]
            outputs.append(network(np.concatenate(inputs)))
            scores.append(_cut_like(outputs[-1].detach().numpy(), inputs))
        slopes = [_lesson_slopes(lesson, parts) for lesson, *parts in zip(batch, *scores, strict=True)]
        by_network = [np.concatenate(parts, dtype=np.float32) / 1000 for parts in zip(*slopes, strict=True)]
        torch.autograd.backward(outputs, [torch.from_numpy(slope) for slope in by_network])
    return {name: network.layers() for name, network in networks.items()}


def fit_classifier(name: str, examples: list[tuple[NDArray, NDArray]], start: Layers | None, rng: Generator) -> Layers:
    features, answers = (np.concatenate(parts) for parts in zip(*examples, strict=True))
    network = Network(name, features.shape[1], start, rng)
    for _ in _descend(network.tensors, min(len(answers) // 2, 3000), 2e-3 if start else 1e-2, decay=0.2):
        batch = rng.integers(len(answers), size=2048)
        wanted = torch.from_numpy(answers[batch].astype(np.float32))
        torch.nn.functional.binary_cross_entropy_with_logits(network(features[batch]), wanted).backward()
    return network.layers()


def _lesson_slopes(lesson: Lesson, scores: list[NDArray]) -> list[NDArray]:
    # A wrong link among few cells spoils a large share of a lineage, and such frames hold few examples.
    weight = (150 / (len(lesson.inputs["appear"]) + 10)) ** 0.35
    return _cut_like(weight * loss_slope(lesson.cover, np.concatenate(scores), lesson.true), scores)


def _cut_like(values: NDArray, parts: list[NDArray]) -> list[NDArray]:
    return [values[start:end] for start, end in pairwise(accumulate(map(len, parts), initial=0))]


def loss_slope(cover: csr_array, scores: NDArray, true: NDArray) -> NDArray:
    """The gradient, by the scores, of the sum over rows of -log(the true event's share of the row)."""
    weights, divisors = event_probabilities(cover, scores)
    slope = np.zeros(len(scores))
    _retrace(cover.indptr, cover.indices, weights, divisors, true, slope)
    # Scores beyond the limit have no effect, so they are drawn back to it.
    return slope + 0.01 * (scores - np.clip(scores, 5 - SCORE_LIMIT, SCORE_LIMIT - 5))


@kernel
def _retrace(
    starts: NDArray, events: NDArray, weights: NDArray, divisors: NDArray, true: NDArray, slope: NDArray
) -> None:
    """Back-propagation through the balancing, which undoes it on the way."""
    for row in range(len(starts) - 1):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += weights[events[k]]
        for k in range(starts[row], starts[row + 1]):
            slope[events[k]] += weights[events[k]] / total - true[events[k]]
    for sweep in range(len(divisors) - 1, -1, -1):
        for row in range(len(starts) - 2, -1, -1):
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += slope[events[k]]
            for k in range(starts[row], starts[row + 1]):
                slope[events[k]] -= total * weights[events[k]]
                weights[events[k]] *= divisors[sweep, row]


def _batches(lessons: list[Lesson], rng: Generator) -> Iterator[list[Lesson]]:
    batch, events = [], 0
    for index in rng.permutation(len(lessons)):
        batch.append(lessons[index])
        events += len(lessons[index].true)
        if events >= EVENTS_PER_UPDATE:
            yield batch
            batch, events = [], 0
    if batch:
        yield batch


def _descend(tensors: list[torch.Tensor], updates: int, rate: float, decay: float) -> Iterator[int]:
    """Counts the updates, and makes each from the gradients that the caller has computed meanwhile."""
    optimiser = torch.optim.AdamW(tensors, rate, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    for index in range(updates):
        optimiser.param_groups[0]["lr"] = rate * min((index + 1) / 30, 1 - index / updates)
        optimiser.zero_grad()
        yield index
        torch.nn.utils.clip_grad_norm_(tensors, 1.0)
        optimiser.step()
