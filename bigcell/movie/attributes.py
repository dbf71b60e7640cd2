"""Axes and sizes of a bare array, from the attributes that programs commonly give one."""

import json
from collections.abc import Mapping
from typing import Any

from bigcell.movie.arrays import LazyArray
from bigcell.movie.stored import UNKNOWN_AXIS, Stored, axis_letter
from bigcell.movie.units import micrometres, physical_sizes, seconds


def describe_array(array: LazyArray, attributes: Mapping[str, Any], kind: str) -> Stored:
    """Lists among `attributes` are in the order of the array's axes."""

    def first(*keys: str) -> Any:
        return next((attributes[key] for key in keys if attributes.get(key)), None)

    names = first("dimension_names", "_ARRAY_DIMENSIONS", "DIMENSION_LABELS", "axes", "axis_names")
    if ilastik := first("axistags"):
        names = [axis["key"] for axis in (json.loads(ilastik) if isinstance(ilastik, str) else ilastik)["axes"]]
    axes = UNKNOWN_AXIS * len(array.shape)
    if names and len(names) == len(axes):
        axes = "".join(axis_letter(name["name"] if isinstance(name, dict) else name) for name in names)
    stored = Stored(array, axes, kind, "the array's attributes")

    lengths = first("element_size_um", "voxel_size", "resolution", "scale")
    if not isinstance(lengths, list):
        return stored
    units = "um" if "element_size_um" in attributes else first("units", "unit")
    units = units if isinstance(units, list) else [units] * len(lengths)
    spatial = "".join(axis for axis in axes if axis in "ZYX") or "ZYX"
    letters = axes if len(lengths) == len(axes) and UNKNOWN_AXIS not in axes else spatial
    steps = dict(zip(letters[::-1], zip(lengths[::-1], units[::-1], strict=False), strict=False))
    stored.sizes, stored.time_step = physical_sizes(steps), seconds(*steps.get("T", (None, None)))
    shifts = first("offset", "translation", "translate")
    if isinstance(shifts, list) and len(shifts) == len(lengths):
        by_axis = dict(zip(letters[::-1], shifts[::-1], strict=False))
        stored.offsets = [by_axis[a] / steps[a][0] if a in steps and micrometres(*steps[a]) else 0 for a in "ZYX"]
    return stored
