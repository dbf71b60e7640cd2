"""The papers' U-Nets: one plane out, at full resolution, with a decoder for each head."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from bigcell.models.network import Layer, SliceNetwork
from bigcell.models.settings import UNetLayout

State = list[Tensor]  # of each scale: the LSTM's output h, then its cell c, along the channels
_PRIOR = (2.0, 0.0, -1.0, -4.0)  # logits of background, cell, contour and marker


class _LSTM(nn.Module):
    """Convolutional. What it forgets, it replaces, so that its cell stays within -1 and 1 over any number of frames."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.seen = nn.Sequential(nn.Conv2d(inputs, 3 * width, 3, padding=1, bias=False), nn.BatchNorm2d(3 * width))
        self.recalled = nn.Conv2d(width, 3 * width, 3, padding=1, bias=False)

    def forward(self, x: Tensor, frames: int, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The batch holds one frame after another."""
        outputs = []
        h, c = (None, 0.0) if state is None else state.chunk(2, dim=1)
        for seen in self.seen(x).chunk(frames):
            gates = seen if h is None else seen + self.recalled(h)
            renew, show, news = (gate.contiguous(memory_format=torch.channels_last) for gate in gates.chunk(3, dim=1))
            c = c + renew.sigmoid() * (_tanh(news) - c)
            outputs.append(h := show.sigmoid() * _tanh(c))
        return torch.cat(outputs), torch.cat([outputs[-1], torch.as_tensor(c)], dim=1)


def _tanh(x: Tensor) -> Tensor:
    """Several times as fast as torch's own on a CPU."""
    return 2 * (2 * x).sigmoid() - 1


class _Decoder(nn.Module):
    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.lifts = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.blocks = nn.ModuleList(nn.Sequential(Layer(2 * w, w), Layer(w, w)) for w in widths[:-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        x = features[-1]
        for level in reversed(range(len(self.blocks))):
            x = self.blocks[level](torch.cat([self.lifts[level](x), features[level]], dim=1))
        return self.head(x)


class UNet(SliceNetwork):
    """Maps (batch, frames * planes seen, y, x) to (batch, outputs, frames, y, x); y and x are whole strides."""

    architecture: UNetLayout

    def __init__(self, layout: UNetLayout) -> None:
        super().__init__(layout)
        widths, first = layout.widths, _LSTM if layout.recurrent else Layer
        self.firsts = nn.ModuleList(first(a, b) for a, b in pairwise((1 + 2 * layout.context, *widths)))
        self.seconds = nn.ModuleList(Layer(w, w) for w in widths)
        self.downs = nn.ModuleList(nn.MaxPool2d(2) if layout.pooling else Layer(w, w, stride=2) for w in widths[:-1])
        self.decoders = nn.ModuleList(_Decoder(widths, outputs) for outputs in layout.heads)
        if layout.recurrent:
            # Else the features are spent on saying what is common, and few or none are left to find the markers.
            self.get_parameter("decoders.0.head.bias").data.copy_(torch.tensor(_PRIOR))
        if layout.fusion:
            self.fusion = nn.Sequential(Layer(2, widths[0]), Layer(widths[0], widths[0]), nn.Conv2d(widths[0], 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        frames = x.unflatten(1, (-1, 1 + 2 * self.architecture.context)).transpose(0, 1)
        outputs, _ = self.step(frames.flatten(0, 1), frames=len(frames) if self.architecture.remembers else 1)
        return outputs.unflatten(0, frames.shape[:2]).permute(1, 2, 0, 3, 4).contiguous()

    def step(self, x: Tensor, state: State | None = None, frames: int = 1) -> tuple[Tensor, State]:
        """The outputs as (batch, outputs, y, x), and the state that the next frame starts from."""
        x, features, following = x.contiguous(memory_format=torch.channels_last), [], []
        for level, (first, second) in enumerate(zip(self.firsts, self.seconds, strict=True)):
            x = self.downs[level - 1](x) if level else x
            if self.architecture.recurrent:
                x, last = first(x, frames, state[level] if state else None)
                following.append(last)
            else:
                x = first(x)
            features.append(x := second(x))
        heads = [decoder(features) for decoder in self.decoders]
        if self.architecture.fusion:
            heads.append(self.fusion(torch.cat([heads[0], functional.sigmoid(heads[1])], dim=1)))
        return torch.cat(heads, dim=1), following
