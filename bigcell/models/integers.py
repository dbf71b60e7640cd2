"""The compact network in 8-bit integers, which x86 processors multiply two to four times as fast as floats.

Each channel has a scale of its own, from the range that it took in training. Weights have 7 bits, since
without VNNI a pair of full products could overflow. So sums are exact, and the same on every processor.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bigcell.kernels import kernel
from bigcell.models.network import Network

_LARGEST_WEIGHT = 63
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]


def supported() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2"))


@torch.no_grad()
def measure_ranges(network: Network, batches: Iterable[Tensor]) -> dict[str, Tensor]:
    """For each convolution, the lowest and the highest value of each input channel in a typical batch."""
    seen: dict[str, list[Tensor]] = {}

    def note(name: str, x: Tensor) -> None:
        seen.setdefault(name, []).append(torch.stack([x.amin((0, 2, 3)), x.amax((0, 2, 3))]))

    convolutions = [(name, module) for name, module in network.eval().named_modules() if isinstance(module, nn.Conv2d)]
    hooks = [m.register_forward_pre_hook(lambda _, x, name=name: note(name, x[0])) for name, m in convolutions]
    for batch in batches:
        network(batch)
    for hook in hooks:
        hook.remove()
    return {name: torch.stack(ranges).mean(dim=0) for name, ranges in seen.items()}


@dataclass(frozen=True)
class _Code:
    """A channel's value is (byte - zero) * step."""

    step: Tensor
    zero: Tensor

    @classmethod
    def of(cls, ranges: Tensor) -> Self:
        low, high = ranges[0].clamp(max=0), ranges[1].clamp(min=0)
        step = (high - low).clamp(min=1e-3 * (high - low).max().item() + 1e-9) / 255
        return cls(step, (-low / step).round())


class _Convolution:
    """Bytes in. Bytes out, through a ReLU, if `gives` is a code; else floats, in units of `gives`.

    Where 0 is not the byte 0, the input has to come `padded`.
    """

    def __init__(self, layer: nn.Conv2d, takes: _Code, gives: _Code | Tensor, padded: bool = False) -> None:
        assert layer.bias is not None
        weights = layer.weight * takes.step[:, None, None]
        scales = weights.abs().amax((1, 2, 3)).clamp(min=1e-12) / (_LARGEST_WEIGHT - 1)
        rounded = _round_keeping_sums(weights / scales[:, None, None, None])
        unit = gives.step if isinstance(gives, _Code) else gives
        self._scales, self._zeros = scales / unit, torch.zeros(len(scales), dtype=torch.int64)
        self._bias = (layer.bias - scales * (rounded.sum((2, 3)) @ takes.zero)) / unit
        self._shape = list(layer.stride), [0, 0] if padded else list(layer.padding), [1, 1], 1
        self._weights = torch.ops.onednn.qconv_prepack(rounded.to(torch.int8), self._scales, 1.0, 0, *self._shape)
        self._output = (None, "relu") if isinstance(gives, _Code) else (torch.float32, "none")

    def __call__(self, x: Tensor) -> Tensor:
        weights = self._weights, self._scales, self._zeros, self._bias
        return torch.ops.onednn.qconv2d_pointwise(x, 1.0, 0, *weights, *self._shape, 1.0, 0, *self._output, [], "")


class _Join:
    """One step up a decoder."""

    def __init__(
        self, lift: nn.Conv2d, layer: nn.Conv2d, coarse: _Code, skip: _Code, joined: _Code, out: _Code
    ) -> None:
        self._lift, self._layer = _Convolution(lift, coarse, joined.step), _Convolution(layer, joined, out, padded=True)
        self._gains, self._zeros = (skip.step / joined.step).numpy(), joined.zero.numpy()

    def __call__(self, coarse: Tensor, skip: Tensor) -> Tensor:
        _, channels, height, width = skip.shape
        joined = np.empty((height + 2, width + 2, channels), np.uint8)
        _add_enlarged(pixels(self._lift(coarse)), pixels(skip), self._gains, self._zeros, joined)
        return self._layer(image(joined))


class IntegerNetwork:
    """One stack of slices at a time, as `Network.packed` takes it, but through `to_bytes`."""

    def __init__(self, network: Network) -> None:
        codes = {name: _Code.of(ranges) for name, ranges in network.ranges.items()}
        layers = dict(network.for_inference(torch.device("cpu"), torch.float32).named_modules())
        names = [[f"encoder.{i}.{j}.0" for j in range(len(level))] for i, level in enumerate(network.encoder)]  # type: ignore[arg-type]
        deepest = f"decoders.0.lifts.{len(names) - 2}"
        self._input_step = float(codes[names[0][0]].step.max())
        codes[names[0][0]] = _Code(torch.full_like(codes[names[0][0]].step, self._input_step), codes[names[0][0]].zero)
        order = [*(name for level in names for name in level), deepest]
        gives = dict(zip(order, map(codes.get, order[1:]), strict=False))
        self._encoder = [[_Convolution(layers[n], codes[n], gives[n]) for n in level] for level in names]  # type: ignore[arg-type]
        self._decoders = []
        for d in range(len(network.decoders)):
            joins = []
            for level in reversed(range(len(names) - 1)):
                lift, layer = f"decoders.{d}.lifts.{level}", f"decoders.{d}.layers.{level}.0"
                following = f"decoders.{d}.lifts.{level - 1}" if level else f"decoders.{d}.head"
                skip = codes[names[level + 1][0]]
                joins.append(_Join(layers[lift], layers[layer], codes[lift], skip, codes[layer], codes[following]))
            head = f"decoders.{d}.head"
            self._decoders.append((joins, _Convolution(layers[head], codes[head], torch.ones(1))))

    def to_bytes(self, x: Tensor) -> Tensor:
        """Spoils `x`."""
        return x.mul_(1 / self._input_step).add_(0.5).clamp_(max=255).to(torch.uint8)

    def packed(self, x: Tensor) -> list[Tensor]:
        features, x = [], image(_interleaved(x[0].numpy()))
        for level in self._encoder:
            for layer in level:
                x = layer(x)
            features.append(x)
        maps = []
        for joins, head in self._decoders:
            x = features[-1]
            for join, skip in zip(joins, features[-2::-1], strict=True):
                x = join(x, skip)
            maps.append(head(x))
        return maps


def pixels(tensor: Tensor) -> NDArray:
    """Y, X, channel, without a copy."""
    return tensor[0].permute(1, 2, 0).numpy()


def image(values: NDArray) -> Tensor:
    return torch.from_numpy(values).permute(2, 0, 1)[None]


def _round_keeping_sums(weights: Tensor) -> Tensor:
    """Features are smooth, so what matters most of a filter is its sum. Each error is carried to the next weight."""
    totals = weights.flatten(1).cumsum(dim=1).round()
    return totals.diff(dim=1, prepend=torch.zeros(len(totals), 1)).reshape(weights.shape)


@kernel
def _interleaved(planes: Bytes) -> Bytes:
    depth, height, width = planes.shape
    result = np.empty((height, width, depth), np.uint8)
    for y in range(height):
        for z in range(depth):
            source, target = planes[z, y], result[y].ravel()
            for x in range(width):
                target[np.uintp(x * depth + z)] = source[x]
    return result


@kernel
def _add_enlarged(coarse: Floats, skip: Bytes, gains: Floats, zeros: Floats, joined: Bytes) -> None:
    """Inside a border of one pixel, which gets each channel's zero."""
    height, width, channels = skip.shape
    length = width * channels
    gain, base = np.empty(length, np.float32), np.empty(length, np.float32)
    for x in range(width):
        for c in range(channels):
            gain[x * channels + c] = gains[c]
    for y in range(height):
        if y % 2 == 0:
            for x in range(width):
                source, target = coarse[y // 2, x // 2], base[x * channels :]
                for c in range(channels):
                    target[c] = source[c] + zeros[c] + np.float32(0.5)
        line, row = skip[y].ravel(), joined[y + 1].ravel()[channels:]
        for i in range(length):
            row[i] = np.uint8(min(max(np.int32(base[i] + gain[i] * line[i]), np.int32(0)), np.int32(255)))
        for c in range(channels):
            joined[y + 1, 0, c] = joined[y + 1, width + 1, c] = zeros[c]
    for x in range(width + 2):
        for c in range(channels):
            joined[0, x, c] = joined[height + 1, x, c] = zeros[c]
