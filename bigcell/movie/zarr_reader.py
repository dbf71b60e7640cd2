"""OME-Zarr 0.4 and 0.5, and plain zarr arrays."""

from pathlib import Path
from typing import Any

import zarr
from zarr.storage import LocalStore

from bigcell.errors import InputError
from bigcell.movie.stored import UNKNOWN_AXIS, Stored, axis_letter
from bigcell.movie.units import physical_sizes


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def read_zarr(path: Path) -> Stored:
    try:
        return describe_zarr(zarr.open(LocalStore(path, read_only=True), mode="r"))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, OSError) as error:
        raise InputError(f"The zarr metadata of {path} is damaged ({error!r}). Copy or export it again.") from None


def describe_zarr(node: zarr.Array | zarr.Group) -> Stored:
    if isinstance(node, zarr.Array):
        return _plain(node)
    attributes: dict[str, Any] = dict(node.attrs)
    ome = attributes.get("ome", attributes)
    if "multiscales" in ome:
        return _multiscale(node, ome)
    names = sorted(name for name in node.keys() if name not in ("OME", "labels"))  # noqa: SIM118
    if len(names) == 1:
        return describe_zarr(node[names[0]])
    where = _paths(node)[0] if _paths(node) else node.name
    if not names:
        raise InputError(f"{where} is a zarr group with no image in it. Give the path of an image.")
    raise InputError(
        f"{where} holds several items ({', '.join(names[:12])}). Give the path of one image, such as {where}/{names[0]}"
    )


def _paths(node: zarr.Array | zarr.Group) -> list[Path]:
    return [Path(node.store.root, node.path).absolute()] if isinstance(node.store, LocalStore) else []


def _multiscale(group: zarr.Group, ome: dict[str, Any]) -> Stored:
    multiscale = ome["multiscales"][0]
    finest = multiscale["datasets"][0]
    array = group[finest["path"]]
    assert isinstance(array, zarr.Array)
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    scale = [1.0] * array.ndim
    for step in finest.get("coordinateTransformations", []) + multiscale.get("coordinateTransformations", []):
        if step["type"] == "scale":
            scale = [a * b for a, b in zip(scale, step["scale"], strict=True)]
    letters = "".join(axis_letter(a["type"] if a.get("type") in ("time", "channel") else a["name"]) for a in axes)
    lengths = {letter: (n, a.get("unit")) for letter, n, a in zip(letters, scale, axes, strict=True)}
    return Stored(
        array,
        array.chunks,
        letters,
        kind=f"OME-Zarr {ome.get('version') or multiscale.get('version', '')}".strip(),
        origin="the OME-Zarr metadata",
        sizes=physical_sizes(lengths),
        channels=[str(channel.get("label", "")) for channel in ome.get("omero", {}).get("channels", [])],
        paths=_paths(array),
    )


def _plain(array: zarr.Array) -> Stored:
    attributes: dict[str, Any] = dict(array.attrs)

    def first(*keys: str) -> Any:
        return next((attributes[key] for key in keys if key in attributes), None)

    names = getattr(array.metadata, "dimension_names", None) or first("_ARRAY_DIMENSIONS", "axes", "axis_names")
    axes = UNKNOWN_AXIS * array.ndim
    if names and len(names) == array.ndim:
        axes = "".join(axis_letter(name["name"] if isinstance(name, dict) else name) for name in names)
    lengths = first("element_size_um", "voxel_size", "resolution", "scale")
    units = "um" if "element_size_um" in attributes else first("units", "unit")
    sizes = {}
    if isinstance(lengths, list):
        units = units[-len(lengths) :] if isinstance(units, list) else [units] * len(lengths)
        spatial = "".join(axis for axis in axes if axis in "ZYX") or "ZYX"[-len(lengths) :]
        letters = axes if len(lengths) == len(axes) and UNKNOWN_AXIS not in axes else spatial
        sizes = physical_sizes(dict(zip(letters[::-1], zip(lengths[::-1], units[::-1], strict=False), strict=False)))
    return Stored(array, array.chunks, axes, "zarr array", "the array's attributes", sizes, paths=_paths(array))
