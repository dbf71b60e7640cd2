"""Model files: safetensors, with the settings as JSON in the header."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from bigcell.atomic import replacing
from bigcell.errors import InputError
from bigcell.models.settings import Architecture, ModelSettings, Thresholds, UNetLayout
from bigcell.settings import METHODS

if TYPE_CHECKING:
    from bigcell.models.network import SliceNetwork

DEFAULT_MODEL = Path(__file__).with_name("nuclei.safetensors")
_FORMAT_VERSION = 1
_KEY, _RANGE = "bigcell.nuclei", "range."


def read_settings(path: Path) -> ModelSettings:
    remedy = "Give a file that `bigcell train` wrote."
    try:
        with safe_open(path, "numpy") as file:
            stored = json.loads((file.metadata() or {})[_KEY])
    except FileNotFoundError:
        raise InputError(f"The model {path} does not exist. {remedy}") from None
    except (SafetensorError, OSError, KeyError):
        raise InputError(f"{path} is not a bigcell nucleus model. {remedy}") from None
    if stored.pop("format_version") > _FORMAT_VERSION or stored["method"] not in METHODS:
        raise InputError(f"The model {path} was written by a newer bigcell. Upgrade bigcell to use it.")
    layout = stored["architecture"]
    if "heads" in layout:
        layout = UNetLayout(**layout | {"heads": tuple(layout["heads"])})
    else:
        layout.update(widths=tuple(layout["widths"]), decoders=tuple(map(tuple, layout["decoders"])))
        layout = Architecture(**layout)
    stored.update(architecture=layout, thresholds=Thresholds(**stored["thresholds"]))
    return ModelSettings(**stored)


def build_network(architecture: Architecture | UNetLayout) -> "SliceNetwork":
    if isinstance(architecture, UNetLayout):
        from bigcell.models.unet import UNet

        return UNet(architecture)
    from bigcell.models.network import Network

    return Network(architecture)


def load_network(path: Path) -> "SliceNetwork":
    from safetensors.torch import load_file

    network = build_network(read_settings(path).architecture)
    tensors = load_file(path)
    network.ranges = {name.removeprefix(_RANGE): tensors.pop(name) for name in list(tensors) if name.startswith(_RANGE)}
    network.load_state_dict(tensors)
    return network


def save_model(path: Path, network: "SliceNetwork", settings: ModelSettings) -> None:
    from safetensors.torch import save

    tensors = network.state_dict() | {_RANGE + name: ranges for name, ranges in network.ranges.items()}
    weights = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    header = {_KEY: json.dumps({"format_version": _FORMAT_VERSION, **asdict(settings)})}
    with replacing(path) as partial:
        partial.write_bytes(save(weights, header))
