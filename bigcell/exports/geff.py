"""The lineage as a GEFF graph. Plain zarr writes it, since the geff package holds a whole graph in memory."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec

from bigcell.exports.counting import counted
from bigcell.store.batches import kept_cells, value_range
from bigcell.store.folder import Folder, remove
from bigcell.store.geometry import Geometry
from bigcell.store.selection import Selection

_CHUNK = 2**17  # rows


def write_geff(path: Path, folder: Folder, run: dict[str, Any]) -> None:
    """A result's own graph, which leaves the measurements to cells.parquet. The caller holds the folder."""
    columns = ["id", "parent", "confidence", "t", "z", "y", "x", "volume", "track", "label"]
    partial = path.with_name(f".partial.{path.name}")
    remove(partial)
    _write_graph(partial, kept_cells(folder.cells_path, columns), folder, run, {"tracklet": "track"})
    remove(path)
    partial.rename(path)


def write(path: Path, selection: Selection, progress: bool) -> None:
    """GEFF's tracklets are maximal and its lineages connected, which a choice of frames can spoil."""
    pieces, roles = selection.pieces, {}
    if not (pieces["daughters"] == 1).any():
        roles["tracklet"] = "track"
    if selection.frames.start == selection.all_frames.start:
        roles["lineage"] = "lineage"
    batches = counted(selection.batches(of_track=["lineage", "generation"]), selection, progress)
    _write_graph(path, batches, selection.folder, selection.run, roles)


def _write_graph(
    path: Path, batches: Iterable[pd.DataFrame], folder: Folder, run: dict[str, Any], roles: dict[str, str]
) -> None:
    """Every column becomes a property."""
    labelled = folder.labels_path.exists()
    dtype = np.int64 if value_range(folder.cells_path, "id")[0] < 0 else np.uint64
    root = zarr.create_group(path, zarr_format=3)
    nodes, edges = _Table(root.create_group("nodes")), _Table(root.create_group("edges"))
    unwanted, ends = ["id", "parent", "confidence", *["label"] * (not labelled)], []
    for cells in batches:
        links = cells.loc[cells["parent"] != -1, ["parent", "id", "confidence"]]
        nodes.append(cells["id"].to_numpy().astype(dtype), cells.drop(columns=unwanted))
        edges.append(links[["parent", "id"]].to_numpy().astype(dtype), links[["confidence"]])
        if len(cells):
            ends += [cells[list("tzyx")].min(), cells[list("tzyx")].max()]
    root.attrs["geff"] = {
        "geff_version": "1.3",
        "directed": True,
        "axes": _axes(run, pd.DataFrame(ends)),
        "node_props_metadata": nodes.finish(),
        "edge_props_metadata": edges.finish(),
        "track_node_props": roles or None,
        "related_objects": [_labels(folder.labels_path / "0", path)] if labelled else None,
    }


def _labels(labels: Path, graph: Path) -> dict[str, str]:
    way = Path(os.path.relpath(labels, graph)) if labels.drive == graph.drive else labels
    # Readers differ in which of the two names of the label property they know.
    return {"type": "labels", "path": way.as_posix(), "node_prop": "label", "label_prop": "label"}


def _axes(run: dict[str, Any], ends: pd.DataFrame) -> list[dict[str, Any]]:
    step, unit = Geometry.of(run).time_step, "micrometer" if run["input"]["calibrated"] else "pixel"
    axes: list[dict[str, Any]] = [
        {"name": "t", "type": "time", "unit": "frame"} | ({"scale": step, "scaled_unit": "second"} if step else {}),
        *({"name": name, "type": "space", "unit": unit} for name in "zyx"),
    ]
    for axis in axes if len(ends) else ():
        axis.update(min=float(ends[axis["name"]].min()), max=float(ends[axis["name"]].max()))
    return axes


class _Table:
    """The ids and properties of nodes or edges. Rows wait until they fill chunks, so that each is written once."""

    def __init__(self, group: zarr.Group) -> None:
        self._group = group
        self._arrays: dict[str, zarr.Array] = {}
        self._waiting: dict[str, NDArray[Any]] = {}

    def append(self, ids: NDArray[Any], properties: pd.DataFrame) -> None:
        columns = {"ids": ids} | {f"props/{name}/values": properties[name].to_numpy() for name in properties}
        for name, values in columns.items():
            waiting = np.concatenate([self._waiting.get(name, values[:0]), values])
            if whole := len(waiting) // _CHUNK * _CHUNK:
                self._write(name, waiting[:whole])
            self._waiting[name] = waiting[whole:]

    def finish(self) -> dict[str, Any]:
        """Returns the metadata of the properties."""
        for name, values in self._waiting.items():
            self._write(name, values)
        types = {name.split("/")[1]: values.dtype.name for name, values in self._waiting.items() if name != "ids"}
        return {name: {"identifier": name, "dtype": dtype} for name, dtype in types.items()}

    def _write(self, name: str, values: NDArray[Any]) -> None:
        if name in self._arrays:
            self._arrays[name].append(values)
        else:
            chunks = (min(max(len(values), 1), _CHUNK), *values.shape[1:])
            self._arrays[name] = self._group.create_array(
                name, data=values, chunks=chunks, compressors=ZstdCodec(level=1)
            )
