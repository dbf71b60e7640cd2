"""The predictor that suits a device."""

import threading
from functools import lru_cache
from typing import TYPE_CHECKING

import torch

from bigcell.methods.method import method_named
from bigcell.models import integers
from bigcell.models.devices import choose_device, fastest_precision
from bigcell.models.files import DEFAULT_MODEL, load_network
from bigcell.models.network import Network, SliceNetwork
from bigcell.models.settings import ModelSettings
from bigcell.segmentation.batches import Batch, BatchPredictor
from bigcell.segmentation.job import Model
from bigcell.segmentation.predictor import Predictor

if TYPE_CHECKING:
    from bigcell.segmentation.slices import SlicePredictor

_loading = threading.Lock()
# Pixels times the width of a U-Net, in one pass. A CPU does best with what stays in its cache.
_GPU_PASS, _CPU_PASS = 2**27, 2**19


def make_predictor(
    network: SliceNetwork, model: ModelSettings, device_name: str, flips: bool = False
) -> "Predictor | SlicePredictor":
    device = choose_device(device_name)
    dtype, on_gpu = getattr(torch, fastest_precision(device)), device.type == "cuda"
    if isinstance(network, Network):
        if not on_gpu and network.ranges and integers.supported():
            return Predictor(
                network, device, torch.uint8, flips, integers=integers.IntegerNetwork(network), faint=model.faint
            )
        kind = BatchPredictor if on_gpu else Predictor
        return kind(
            network.for_inference(device, dtype), device, dtype, flips, model.thresholds.mask, faint=model.faint
        )
    from bigcell.models.unet import UNet
    from bigcell.segmentation.slices import SlicePredictor

    assert isinstance(network, UNet)
    method, batch = (
        method_named(model.method),
        Batch((_GPU_PASS if on_gpu else _CPU_PASS) // network.architecture.width),
    )
    return SlicePredictor(
        network.for_inference(device, dtype), method, device, dtype, batch, flips, model.thresholds.seed
    )


def load_predictor(model: Model) -> "Predictor | SlicePredictor":
    """Once per process, however many threads ask at once."""
    with _loading:
        return _load(model)


@lru_cache(maxsize=2)
def _load(model: Model) -> "Predictor | SlicePredictor":
    network = load_network(model.path or DEFAULT_MODEL)
    return make_predictor(network, model.settings, model.device, model.flips)
