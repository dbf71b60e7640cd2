"""The compact network: a stack of slices in, maps of its middle slices out."""

import copy
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from bigcell.models.settings import Architecture, UNetLayout


class Layer(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        convolution = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Decoder(nn.Module):
    def __init__(self, encoder: tuple[int, ...], widths: tuple[int, ...], slices: int) -> None:
        super().__init__()
        coarser = (*widths[1:], encoder[-1])
        self.lifts = nn.ModuleList(nn.Conv2d(c, e, 1) for c, e in zip(coarser, encoder[:-1], strict=True))
        self.layers = nn.ModuleList(Layer(e, w) for e, w in zip(encoder[:-1], widths, strict=True))
        self.head = nn.Conv2d(widths[0], 4 * slices, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, features: list[Tensor]) -> Tensor:
        x = features[-1]
        for level in reversed(range(len(self.layers))):
            x = functional.interpolate(self.lifts[level](x), scale_factor=2)
            x = self.layers[level](x.add_(features[level]))
        return self.head(x)


class SliceNetwork(nn.Module):
    """What every network that a model file can hold has."""

    def __init__(self, architecture: Architecture | UNetLayout) -> None:
        super().__init__()
        self.architecture = architecture
        self.ranges: dict[str, Tensor] = {}  # of a trained compact network; see `integers.measure_ranges`

    def for_inference(self, device: torch.device, dtype: torch.dtype) -> Self:
        """A copy with batch norm folded into the convolutions."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for layer in [module for module in network.modules() if isinstance(module, Layer)]:
            convolution, norm, _ = layer
            assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            layer[0], layer[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
        return network.to(device=device, dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Network(SliceNetwork):
    """Maps (batch, slices + 2 * context, y, x) to (batch, maps, slices, y, x); y and x are whole strides."""

    architecture: Architecture

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        widths = architecture.widths
        inputs = architecture.slices + 2 * architecture.context
        levels = [[Layer(inputs, widths[0], size=4, stride=2), Layer(widths[0], widths[0])]]
        levels += [[Layer(fine, coarse, stride=2), Layer(coarse, coarse)] for fine, coarse in pairwise(widths)]
        levels[-1].append(Layer(widths[-1], widths[-1]))
        self.encoder = nn.ModuleList(nn.Sequential(*layers) for layers in levels)
        self.decoders = nn.ModuleList(_Decoder(widths, w, architecture.slices) for w in architecture.decoders)

    def packed(self, x: Tensor) -> list[Tensor]:
        """Each map at half the resolution, with its slices and 2 x 2 pixels as channels."""
        x = x.contiguous(memory_format=torch.channels_last)
        features = []
        for level in self.encoder:
            x = level(x)
            features.append(x)
        return [decoder(features) for decoder in self.decoders]

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([functional.pixel_shuffle(m.contiguous(), 2) for m in self.packed(x)], dim=1)
