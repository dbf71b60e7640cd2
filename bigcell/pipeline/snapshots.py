"""Trees of dataclasses and arrays as .npz files. Nothing is pickled, so a file from elsewhere can run no code."""

import json
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from bigcell.atomic import replacing
from bigcell.tracking.cloud import build_tree


def save_snapshot(path: Path, root: Any) -> None:
    """What the tree holds twice is stored once. NumPy's scalars keep their types, on which rounding depends."""
    nodes: list[tuple[str, Any]] = []
    arrays: dict[str, Any] = {}
    seen: dict[int, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return {value.dtype.name: value.item()}
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) not in seen:
            node = describe(value)
            seen[id(value)] = len(nodes)
            nodes.append(node)
        return [seen[id(value)]]

    def describe(value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray | cKDTree):
            arrays[str(len(arrays))] = value if isinstance(value, np.ndarray) else value.data
            return type(value).__name__, [str(len(arrays) - 1)]
        if is_dataclass(value):
            return type(value).__name__, [encode(getattr(value, item.name)) for item in fields(value)]
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return type(value).__name__, [encode(part) for part in parts]

    encode(root)
    with replacing(path) as partial:
        np.savez(partial, nodes=np.frombuffer(json.dumps(nodes).encode(), np.uint8), allow_pickle=False, **arrays)


def load_snapshot(path: Path, classes: Iterable[type]) -> Any:
    """Makes only these dataclasses."""
    made: list[Any] = []

    def decode(part: Any) -> Any:
        if isinstance(part, dict):
            ((dtype, value),) = part.items()
            return np.dtype(dtype).type(value)
        return made[part[0]] if isinstance(part, list) else part

    with np.load(path) as file:
        makers: dict[str, Any] = {
            "ndarray": file.__getitem__,
            "cKDTree": lambda key: build_tree(file[key]),
            "list": lambda *parts: list(parts),
            "tuple": lambda *parts: parts,
            "dict": lambda *parts: dict(zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True)),
            **{kind.__name__: kind for kind in classes},
        }
        for kind, parts in json.loads(file["nodes"].tobytes()):
            made.append(makers[kind](*map(decode, parts)))
    return made[-1]
