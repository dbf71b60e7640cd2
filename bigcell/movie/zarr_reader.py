"""OME-Zarr 0.4 and 0.5 (images, plates, wells and the layout of bioformats2raw), and plain zarr arrays."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from defusedxml import ElementTree
from natsort import natsorted
from numpy.typing import NDArray
from zarr.storage import LocalStore

from bigcell.errors import InputError
from bigcell.movie.arrays import LazyArray, MemoryArray
from bigcell.movie.attributes import describe_array
from bigcell.movie.chunk_files import ChunkFiles, open_zarr
from bigcell.movie.locations import Location, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored, axis_letter, not_aligned, scale_and_shift
from bigcell.movie.units import physical_sizes, seconds


def is_zarr(location: Location) -> bool:
    return any((location / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def read_zarr(location: Location, position: str | None) -> Stored:
    with opening(location, "zarr"):
        return describe_zarr(open_zarr(location), position, location)


def describe_zarr(node: Any, position: str | None, root: Location | None = None) -> Stored:
    """`root` is where the store of `node` lies."""
    if root is None and isinstance(node.store, LocalStore):
        root = Path(node.store.root).absolute()
    where = root / node.path if root else "the zarr group"
    if "geff" in node.attrs:
        raise InputError(f"{where} is a GEFF graph, not an image. Give it to `bigcell track`.")
    paths = list(_images(node))
    names = _series_names(root / node.path, paths) if root and "bioformats2raw.layout" in _ome(node) else paths
    index, name = pick(where, names, position)
    image = node[paths[index]] if paths[index] else node
    if isinstance(image, zarr.Array):
        attributes = {"dimension_names": getattr(image.metadata, "dimension_names", None), **image.attrs}
        stored = describe_array(_array(image, root), attributes, "zarr array")
    else:
        stored = _multiscale(where, image, root)
    stored.position = name
    return stored


def _ome(node: Any) -> dict[str, Any]:
    attributes = dict(node.attrs)
    return dict(attributes.get("ome", attributes))


def _images(node: Any) -> Iterator[str]:
    """Their paths below `node`. The metadata comes first, since a web server may not list its folders."""
    ome = _ome(node)
    if isinstance(node, zarr.Array) or "multiscales" in ome:
        yield ""
    elif "well" in ome:
        yield from (image["path"] for image in ome["well"]["images"])
    elif "plate" not in ome and "bioformats2raw.layout" in ome:
        series = _ome(node["OME"]).get("series") if "OME" in node else None
        yield from series or takewhile(node.__contains__, map(str, count()))
    else:
        wells = [well["path"] for well in ome.get("plate", {}).get("wells", [])]
        names = wells or natsorted(node.keys())
        for name in [name for name in names if name not in ("OME", "labels")] or names:
            if (child := node.get(name)) is not None and getattr(child, "ndim", 2) >= 2:
                yield from (f"{name}/{path}".rstrip("/") for path in _images(child))


def _series_names(location: Location, paths: list[str]) -> list[str]:
    if len(paths) > 1 and all(map(str.isdecimal, paths)):
        with suppress(FileNotFoundError):
            images = ElementTree.fromstring((location / "OME" / "METADATA.ome.xml").read_bytes()).findall("{*}Image")
            return [image.get("Name", "") for image in images] if len(images) == len(paths) else paths
    return paths


def _array(array: Any, root: Location | None) -> LazyArray:
    if root is None or not array.ndim:
        return MemoryArray(None, array.shape, array.dtype, array.chunks, array)
    prefix, separator, _ = array.metadata.encode_chunk_key((0, 0)).split("0")
    driver = "zarr3" if array.metadata.zarr_format == 3 else "zarr"
    file_shape = array.shards or array.chunks
    return ChunkFiles(root / array.path, array.shape, array.dtype, array.chunks, driver, file_shape, prefix, separator)


def _multiscale(where: object, group: Any, root: Location | None) -> Stored:
    ome = _ome(group)
    multiscale = ome["multiscales"][0]
    finest = multiscale["datasets"][0]
    array = group[finest["path"]]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    letters = "".join(axis_letter(a["type"] if a.get("type") in ("time", "channel") else a["name"]) for a in axes)
    steps = finest.get("coordinateTransformations", []) + multiscale.get("coordinateTransformations", [])
    scale, shift = _compose(where, steps, np.ones(array.ndim), np.zeros(array.ndim))
    lengths = {letter: (n, a.get("unit")) for letter, n, a in zip(letters, scale, axes, strict=True)}
    offsets = {letter: b / a for letter, a, b in zip(letters, scale, shift, strict=True) if a}
    return Stored(
        _array(array, root),
        letters,
        kind=f"OME-Zarr {ome.get('version') or multiscale.get('version', '')}".strip(),
        origin="the OME-Zarr metadata",
        sizes=physical_sizes(lengths),
        channels=[str(channel.get("label", "")) for channel in ome.get("omero", {}).get("channels", [])],
        offsets=[offsets.get(axis, 0.0) for axis in "ZYX"],
        time_step=seconds(*lengths.get("T", (None, None))),
    )


def _compose(where: object, steps: list[Any], scale: NDArray[Any], shift: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    for step in steps:
        if step["type"] == "scale":
            scale, shift = scale * step["scale"], shift * step["scale"]
        elif step["type"] == "translation":
            shift = shift + step["translation"]
        elif step["type"] == "affine":
            factor, move = scale_and_shift(where, np.reshape(step["affine"], (-1, len(scale) + 1))[: len(scale)])
            scale, shift = scale * factor, shift * factor + move
        elif step["type"] == "sequence":
            scale, shift = _compose(where, step["transformations"], scale, shift)
        elif step["type"] != "identity":
            raise not_aligned(where)
    return scale, shift
