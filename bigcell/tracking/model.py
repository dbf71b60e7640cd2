"""The learned costs: a few small perceptrons, and their file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from bigcell.atomic import replacing
from bigcell.errors import InputError
from bigcell.tracking.candidates import Events
from bigcell.tracking.vectors import rows

SHIPPED_MODEL = Path(__file__).with_name("costs.safetensors")
FORMAT = "bigcell-tracker"
FORMAT_VERSION = 2  # rises whenever a feature changes its meaning or place
EVENT_NETWORKS = ("end", "appear", "link", "division")  # in the order of the events
NETWORKS = (*EVENT_NETWORKS, "false", "confidence")
BATCH = 2048  # rows; small enough to stay in the cache

Layers = list[tuple[NDArray, NDArray]]  # weights (inputs, outputs) and biases, with ReLU between layers


@dataclass(frozen=True)
class Problem:
    """One step's events and the features that describe them."""

    events: Events
    track_ids: NDArray
    cell_ids: NDArray
    movie: NDArray
    tracks: NDArray
    cells: NDArray
    links: NDArray
    divisions: NDArray

    def inputs(self, network: str, chosen: NDArray | slice) -> NDArray:
        """The rows for the `chosen` events of one of the EVENT_NETWORKS."""
        events, parts = self.events, [self._own(network)[chosen]]
        if network == "link":
            parts += [rows(self.tracks, events.source[chosen]), rows(self.cells, events.target[chosen])]
        elif network == "division":
            first, second = events.first[chosen], events.second[chosen]
            daughters = rows(self.cells, events.target[first]) + rows(self.cells, events.target[second])
            parts += [rows(self.tracks, events.source[first]), daughters / 2]
        return beside_movie(self.movie, *parts)

    def batches(self, network: str) -> Iterator[NDArray]:
        """The same for all of its events."""
        return (self.inputs(network, slice(i, i + BATCH)) for i in range(0, len(self._own(network)), BATCH))

    def _own(self, network: str) -> NDArray:
        return {"end": self.tracks, "appear": self.cells, "link": self.links, "division": self.divisions}[network]


def beside_movie(movie: NDArray, *parts: NDArray) -> NDArray:
    return np.concatenate([*parts, np.broadcast_to(movie, (len(parts[0]), len(movie)))], axis=1)


class CostModel:
    def __init__(self, networks: dict[str, Layers]) -> None:
        self.networks = networks

    def scores(self, problem: Problem) -> NDArray:
        """The log weight of each event; its cost is the negative."""
        return np.concatenate([self._run(name, x) for name in EVENT_NETWORKS for x in problem.batches(name)])

    def falseness(self, ids: NDArray, features: NDArray) -> NDArray:
        """The probability that each of the parentless detections `ids` is not a cell."""
        return _logistic(self._run("false", features))

    def confidence(self, parents: NDArray, ids: NDArray, features: NDArray) -> NDArray:
        """The probability that each link from `parents` to `ids` is right."""
        return _logistic(self._run("confidence", features))

    def _run(self, network: str, values: NDArray) -> NDArray:
        for index, (weights, biases) in enumerate(self.networks[network]):
            values = (np.maximum(values, 0, out=values) if index else values) @ weights
            values += biases
        return values[:, 0]


def _logistic(values: NDArray) -> NDArray:
    return 1 / (1 + np.exp(-np.clip(values, -30, 30)))


def save_model(model: CostModel, path: Path, training: dict[str, object]) -> None:
    tensors = {
        f"{name}.{index}.{part}": np.ascontiguousarray(values, np.float32)
        for name, layers in model.networks.items()
        for index, layer in enumerate(layers)
        for part, values in zip(("weights", "biases"), layer, strict=True)
    }
    depths = {name: len(layers) for name, layers in model.networks.items()}
    settings = json.dumps({"layers": depths, "training": training})
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "settings": settings}
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, metadata))


def load_model(path: Path | None = None) -> CostModel:
    """The shipped model, or the one at `path`."""
    path = path or SHIPPED_MODEL
    remedy = "make one with `bigcell train --tracker`, or leave it out to use the shipped one"
    try:
        with safe_open(path, "numpy") as file:
            metadata, get = file.metadata() or {}, file.get_tensor
            if (metadata.get("format"), metadata.get("format_version")) != (FORMAT, str(FORMAT_VERSION)):
                raise InputError(f"{path} is not a tracker model of format {FORMAT_VERSION}; {remedy}")
            depths = json.loads(metadata["settings"])["layers"]
            return CostModel(
                {
                    name: [(get(f"{name}.{i}.weights"), get(f"{name}.{i}.biases")) for i in range(depths[name])]
                    for name in NETWORKS
                }
            )
    except (OSError, SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"cannot read the tracker model {path} ({error}); {remedy}") from error
