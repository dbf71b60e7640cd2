"""Muon (Jordan and others, 2024) for the convolutions and Adam for the rest.

Muon steps along the orthogonalised momentum, which takes a small network much further in a given time.
torch's own takes matrices only, and computes in bfloat16, which many CPUs only emulate.
"""

import torch
from torch import Tensor, nn

_MUON_RATE, _ADAM_RATE, _MOMENTUM, _DECAY = 0.01, 2e-3, 0.95, 0.02


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        named = dict(network.named_parameters())
        self.filters = {name: p for name, p in named.items() if p.ndim == 4 and "head" not in name}
        self.others = {name: p for name, p in named.items() if name not in self.filters}
        # Plain tensors, so that a checkpoint can hold them.
        self.state = {f"momentum.{name}": torch.zeros_like(p) for name, p in named.items()}
        self.state |= {f"variance.{name}": torch.zeros_like(p) for name, p in self.others.items()}

    @torch.no_grad()
    def step(self, rate: float, count: int) -> None:
        """`rate` is relative to the full rate; `count` numbers the steps from 1."""
        for name, weight in (self.filters | self.others).items():
            assert weight.grad is not None
            momentum = self.state[f"momentum.{name}"].lerp_(weight.grad, 1 - _MOMENTUM)
            if name in self.filters:
                update = _orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1)).reshape(weight.shape)
                weight.mul_(1 - rate * _MUON_RATE * _DECAY).sub_(update, alpha=rate * _MUON_RATE)
            else:
                variance = self.state[f"variance.{name}"].lerp_(weight.grad.square(), 0.01)
                spread = (variance / (1 - 0.99**count)).sqrt_().add_(1e-8)
                weight.addcdiv_(momentum, spread, value=-rate * _ADAM_RATE / (1 - _MOMENTUM**count))
            weight.grad = None


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x
