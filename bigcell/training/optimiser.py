"""Muon (Jordan and others, 2024) for the convolutions and Adam for the rest.

Muon steps along the orthogonalised momentum, which takes a small network much further in a given time.
torch's own takes matrices only, and computes in bfloat16, which many CPUs only emulate.
"""

import torch
from torch import Tensor, nn

_MUON_RATE, _DECAY = 0.01, 0.02


class Optimiser:
    def __init__(self, network: nn.Module, muon: bool, adam_rate: float, betas: tuple[float, float]) -> None:
        self.adam_rate, self.betas = adam_rate, betas
        named = dict(network.named_parameters())
        self.filters = {name: p for name, p in named.items() if muon and p.ndim == 4 and "head" not in name}
        self.others = {name: p for name, p in named.items() if name not in self.filters}
        # Plain tensors, so that a checkpoint can hold them.
        self.state = {f"momentum.{name}": torch.zeros_like(p) for name, p in named.items()}
        self.state |= {f"variance.{name}": torch.zeros_like(p) for name, p in self.others.items()}

    @torch.no_grad()
    def step(self, rate: float, count: int) -> None:
        """`rate` is relative to the full rate; `count` numbers the steps from 1."""
        first, second = self.betas
        for name, weight in (self.filters | self.others).items():
            if weight.grad is None:  # a recurrent network that is shown single frames
                continue
            momentum = self.state[f"momentum.{name}"].lerp_(weight.grad, 1 - first)
            if name in self.filters:
                update = _orthogonalise(weight.grad.lerp(momentum, first).flatten(1)).reshape(weight.shape)
                weight.mul_(1 - rate * _MUON_RATE * _DECAY).sub_(update, alpha=rate * _MUON_RATE)
            else:
                variance = self.state[f"variance.{name}"].lerp_(weight.grad.square(), 1 - second)
                spread = (variance / (1 - second**count)).sqrt_().add_(1e-8)
                weight.addcdiv_(momentum, spread, value=-rate * self.adam_rate / (1 - first**count))
            weight.grad = None


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x
