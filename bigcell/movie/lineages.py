"""Lineages that other programs saved, as tables of points: TrackMate XML, which Mastodon also writes, and GEFF."""

import json
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pandas as pd
from defusedxml.ElementTree import iterparse
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.units import micrometres

Lineage = tuple[pd.DataFrame, NDArray[np.int64]]  # id, t, z, y, x and radius; and linked pairs of ids, in any order

_SPOT_FEATURES = {"t": "FRAME", "z": "POSITION_Z", "y": "POSITION_Y", "x": "POSITION_X", "radius": "RADIUS"}
_NO_UNIT = ("", "none", "px", "pixel", "pixels", "voxel", "voxels")


def is_trackmate(path: Path) -> bool:
    with suppress(OSError, ParseError, ValueError), path.open("rb") as file:
        return path.suffix.lower() == ".xml" and next(iterparse(file, ["start"]))[1].tag == "TrackMate"
    return False


def is_geff(path: Path) -> bool:
    for name in (".zattrs", "zarr.json"):
        with suppress(OSError, ValueError, AttributeError):
            attributes = json.loads((path / name).read_bytes())
            return "geff" in attributes.get("attributes", attributes) or path.suffix.lower() == ".geff"
    return path.suffix.lower() == ".geff"


def read_trackmate(path: Path) -> Lineage:
    """Spots that TrackMate's filters hide are left out."""
    ids, links, values, hidden, unit = array("q"), array("q"), array("d"), array("q"), None
    try:
        for element in _elements(path):
            if element.tag == "Model":
                unit = element.get("spatialunits", "")
            elif element.tag == "Spot" and float(element.get("VISIBILITY", 1)) == 0:
                hidden.append(int(element.attrib["ID"]))
            elif element.tag == "Spot":
                ids.append(int(element.attrib["ID"]))
                spot = {"POSITION_Z": "0", "RADIUS": "nan"} | element.attrib
                values.extend(float(spot[feature]) for feature in _SPOT_FEATURES.values())
            elif element.tag == "Edge":
                links.extend(int(float(element.attrib[end])) for end in ("SPOT_SOURCE_ID", "SPOT_TARGET_ID"))
    except (ParseError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{path} is not a readable TrackMate file ({error!r}). Save it again.") from None
    if unit is None:
        raise InputError(f"{path} holds no TrackMate model. Save the whole session from TrackMate.")
    points = pd.DataFrame(np.array(values).reshape(-1, len(_SPOT_FEATURES)), columns=list(_SPOT_FEATURES))
    points[["z", "y", "x", "radius"]] *= _unit_length(path, unit)
    pairs = np.array(links, np.int64).reshape(-1, 2)
    return points.assign(id=np.array(ids, np.int64)), pairs[~np.isin(pairs, hidden).any(axis=1)]


def _elements(path: Path) -> Iterator[Element]:
    """Each as it opens, with its attributes. The tree is dropped as it goes, so memory holds only the numbers."""
    ancestors: list[Element] = []
    with path.open("rb") as file:
        for event, element in iterparse(file, ["start", "end"]):
            if event == "start":
                ancestors.append(element)
                yield element
            elif ancestors.pop() is not None and ancestors:
                ancestors[-1].remove(element)


def read_geff(path: Path) -> Lineage:
    import zarr

    try:
        graph: Any = zarr.open_group(path, mode="r")
        metadata = graph.attrs["geff"]
        points = pd.DataFrame({"id": graph["nodes/ids"][:], "t": _frames(path, graph, metadata), "z": 0.0})
        for letter, axis in _space_axes(path, metadata).items():
            length = (axis.get("scale") or 1) * _unit_length(path, axis.get("scaled_unit") or axis.get("unit"))
            offset = (axis.get("offset") or 0) * length / (axis.get("scale") or 1)
            points[letter] = _property(graph, axis["name"]) * length + offset
        radius = _first_property(graph, metadata.get("sphere"), "radius", "RADIUS")
        points["radius"] = np.nan if radius is None else radius * length
        return points, graph["edges/ids"][:].astype(np.int64).reshape(-1, 2)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a readable GEFF graph ({error!r}). Copy or export it again.") from None


def _property(graph: Any, name: str) -> NDArray[np.float64]:
    stored = graph[f"nodes/props/{name}"]
    values = stored["values"][:].astype(np.float64)
    return np.where(stored["missing"][:], np.nan, values) if "missing" in stored else values


def _first_property(graph: Any, *names: str | None) -> NDArray[np.float64] | None:
    return next((_property(graph, name) for name in names if name and f"nodes/props/{name}" in graph), None)


def _frames(path: Path, graph: Any, metadata: dict[str, Any]) -> NDArray[np.float64]:
    """Times in a physical unit are counted in their shortest step, unless frame numbers are stored beside them."""
    axis = next((axis for axis in metadata.get("axes") or [] if axis.get("type") == "time"), None)
    if axis and axis.get("unit") in (None, "frame"):
        return _property(graph, axis["name"])
    if (frames := _first_property(graph, "FRAME", "frame", "timepoint", None if axis else "t")) is not None:
        return frames
    if axis is None:
        raise InputError(f"{path} has no time axis. Export it with one.")
    times = _property(graph, axis["name"])
    steps = np.diff(np.unique(times))
    return np.round(times / steps.min()) if len(steps) else np.zeros_like(times)


def _space_axes(path: Path, metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By z, y and x, with x last. Their names say which is which, or else the hints for display."""
    axes = {axis["name"]: axis for axis in metadata.get("axes") or [] if axis.get("type") in ("space", None)}
    hints = metadata.get("display_hints") or {}
    found = {}
    for letter, hint in {"z": "display_depth", "y": "display_vertical", "x": "display_horizontal"}.items():
        names = [name for name in axes if letter in name.lower().replace("-", "_").split("_")] or [hints.get(hint)]
        if len(names) == 1 and names[0] in axes:
            found[letter] = axes[names[0]]
    if not {"y", "x"} <= set(found) or len(found) < sum(axis.get("type") == "space" for axis in axes.values()):
        raise InputError(f"The axes of {path} ({', '.join(axes)}) do not say which are z, y and x. Name them so.")
    return found


def _unit_length(path: Path, unit: str | None) -> float:
    """Pixels stay pixels, as in the result of a movie that has no voxel size."""
    length = 1.0 if str(unit).strip().lower() in _NO_UNIT else micrometres(1, unit)
    if length is None:
        raise InputError(f"The positions in {path} are in {unit!r}, which is no known unit. Save them in micrometres.")
    return length
