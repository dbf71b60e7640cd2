"""The baseline: the paper's network in float32, SciPy's Gaussian and scikit-image's watershed on a whole volume.

    python benchmarks/plain_pipeline.py SIMULATION

Prints voxels per CPU-second on a crop. The network is untrained, which costs the same as a trained one; so that
the watershed does real work all the same, it floods the maps that a perfect network would give. Imports and a
first pass of the network are not counted.
"""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import zarr
from scipy import ndimage
from skimage.segmentation import watershed
from torch import Tensor, nn

from bigcell.methods.distance import targets

WIDTHS = (64, 128, 256, 512, 1024)
CROP = (8, 256, 256)


def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ups = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairwise(WIDTHS[::-1]))
        self.blocks = nn.ModuleList(block(2 * width, width) for width in WIDTHS[-2::-1])
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        x = features[-1]
        for up, convolve, skip in zip(self.ups, self.blocks, features[-2::-1], strict=True):
            x = convolve(torch.cat([up(x), skip], dim=1))
        return self.head(x)


class PaperNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        deeper = (nn.Sequential(layer(a, a, stride=2), block(a, b)) for a, b in pairwise(WIDTHS))
        self.encoder = nn.ModuleList([block(1, WIDTHS[0]), *deeper])
        self.decoders = nn.ModuleList([Decoder(), Decoder()])

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for level in self.encoder:
            features.append(x := level(x))
        return torch.cat([decoder(features) for decoder in self.decoders], dim=1)


@torch.inference_mode()
def voxels_per_cpu_second(simulation: Path) -> float:
    torch.set_num_threads(1)
    movie, truth = (
        zarr.open_array(simulation / name / "0", mode="r") for name in ("movie.ome.zarr", "labels.ome.zarr")
    )
    crop = (0, slice(movie.shape[1] // 2, movie.shape[1] // 2 + CROP[0]), slice(0, CROP[1]), slice(0, CROP[2]))
    perfect = targets(np.unique(truth[crop], return_inverse=True)[1].astype(np.int32), 2)
    network = PaperNetwork().eval()
    network(torch.zeros(1, 1, *CROP[1:]))

    start = time.process_time()
    image = movie[crop].astype(np.float32)
    image = 2 * (image - image.min()) / np.ptp(image) - 1
    for plane in image:
        network(torch.from_numpy(plane)[None, None])
    cell, neighbour = (ndimage.gaussian_filter(values, (0.5, 1.5, 1.5)) for values in perfect)
    labels = watershed(-cell, ndimage.label(cell - neighbour**2 > 0.5)[0], mask=cell > 0.09)
    with tempfile.TemporaryDirectory() as folder:
        zarr.create_array(folder, data=labels.astype(np.uint32))
    return image.size / (time.process_time() - start)


@torch.inference_mode()
def voxels_per_gpu_second() -> float:
    """The network alone, in float32 as published, on batches of large slices."""
    network, batch = PaperNetwork().eval().cuda(), torch.zeros(4, 1, 768, 768, device="cuda")
    network(batch).sum().item()
    start = time.perf_counter()
    sum(network(batch).sum() for _ in range(10)).item()
    return 10 * batch.numel() / (time.perf_counter() - start)


if __name__ == "__main__":
    print(voxels_per_gpu_second() if sys.argv[1] == "--gpu" else voxels_per_cpu_second(Path(sys.argv[1])))
