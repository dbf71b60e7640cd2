"""The predictor that suits a device."""

import threading
from functools import lru_cache

import torch

from bigcell.models import integers
from bigcell.models.devices import choose_device, fastest_precision
from bigcell.models.files import DEFAULT_MODEL, load_network
from bigcell.models.network import Network
from bigcell.segmentation.batches import BatchPredictor
from bigcell.segmentation.job import Model
from bigcell.segmentation.predictor import Predictor

_loading = threading.Lock()


def make_predictor(network: Network, device_name: str, flips: bool = False, mask_threshold: float = 0) -> Predictor:
    device = choose_device(device_name)
    if device.type == "cpu" and network.ranges and integers.supported():
        return Predictor(network, device, torch.uint8, flips, integers=integers.IntegerNetwork(network))
    dtype = getattr(torch, fastest_precision(device))
    kind = BatchPredictor if device.type == "cuda" else Predictor
    return kind(network.for_inference(device, dtype), device, dtype, flips, mask_threshold)


def load_predictor(model: Model) -> Predictor:
    """Once per process, however many threads ask at once."""
    with _loading:
        return _load(model)


@lru_cache(maxsize=2)
def _load(model: Model) -> Predictor:
    network = load_network(model.path or DEFAULT_MODEL)
    return make_predictor(network, model.device, model.flips, model.settings.thresholds.mask)
