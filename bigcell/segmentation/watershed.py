"""The block-wise watershed on Dask arrays."""

from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, box_shape, expand, relative
from bigcell.errors import InputError
from bigcell.segmentation.flood import MOST_WINDOW_VOXELS, BlockGraph, flood_block
from bigcell.segmentation.merge import merge_blocks
from bigcell.segmentation.nodes import Nodes, look_up

Arrays = list[NDArray[Any]]  # image, mask and markers


def watershed(image: Any, markers: Any, *, mask: Any = None) -> da.Array:
    """Flood `image` from low to high through face neighbours, starting at `markers`.

    The result is the same, bit for bit, however the arrays are chunked: ties between equal values go to
    the voxel that comes first in row-major order. So, unlike scikit-image, plateaus are not split midway.

    Parameters
    ----------
    image : (Y, X) or (Z, Y, X) Dask or NumPy array
        The relief. Its chunks are the blocks. NaN counts as outside the mask.
    markers : array of integers, shaped like `image`
        0 where there is no marker. Markers outside the mask are ignored.
    mask : array shaped like `image`, optional
        Only its true voxels are flooded.

    Returns
    -------
    Dask array with the chunks of `image` and the dtype of `markers`; 0 where no marker reaches.

    Examples
    --------
    >>> import numpy as np
    >>> watershed(np.array([[0, 1, 3, 2, 0]]), np.array([[7, 0, 0, 0, 9]])).compute()
    array([[7, 7, 7, 9, 9]])
    """
    image, markers = _lazy(image), _lazy(markers)
    mask = da.ones_like(image, dtype=bool) if mask is None else _lazy(mask).astype(bool)
    _check(image, markers, mask)
    if image.size == 0:
        return da.zeros_like(image, dtype=markers.dtype)
    if image.ndim == 2:
        return watershed(image[None], markers[None], mask=mask[None])[0]

    chunks = tuple(tuple(n for n in sizes if n) for sizes in image.chunks)
    if np.prod([max(sizes) + 2.0 for sizes in chunks]) > MOST_WINDOW_VOXELS:
        raise InputError("A chunk of `image` has over two billion voxels. Rechunk it into smaller ones.")
    arrays = [array.rechunk(chunks) for array in (image, mask, markers)]
    parts = [[slice(*ends) for ends in pairwise(np.cumsum((0, *sizes)).tolist())] for sizes in chunks]

    name = f"watershed-{tokenize(image, markers, mask)}"
    indices = list(np.ndindex(*map(len, chunks)))
    tasks = []
    for index in indices:
        core = tuple(axis[i] for axis, i in zip(parts, index, strict=True))
        own = [TaskRef((array.name, *index)) for array in arrays]
        beside = [
            TaskRef((f"faces-{name}", *index[:axis], i, *index[axis + 1 :])) if 0 <= i < len(chunks[axis]) else None
            for axis in range(3)
            for i in (index[axis] - 1, index[axis] + 1)
        ]
        flooded = Task((f"flood-{name}", *index), _flood, List(*own), List(*beside), core, image.shape)
        table = Task((f"table-{name}", *index), dict.__getitem__, TaskRef(f"merge-{name}"), index)
        tasks += [
            Task((f"faces-{name}", *index), _faces, *own),
            flooded,
            Task((f"graph-{name}", *index), tuple.__getitem__, flooded.ref(), 1),
            table,
            Task((name, *index), _relabel, flooded.ref(), table.ref()),
        ]
    graphs = List(*(TaskRef((f"graph-{name}", *index)) for index in indices))
    tasks.append(Task(f"merge-{name}", _merge, graphs, tuple(map(len, chunks))))
    layers = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, arrays)
    return da.Array(layers, name, chunks, dtype=markers.dtype).rechunk(image.chunks)


def _lazy(array: Any) -> da.Array:
    return array if isinstance(array, da.Array) else da.from_array(array, name=False)


def _check(image: da.Array, markers: da.Array, mask: da.Array) -> None:
    if image.ndim not in (2, 3):
        raise InputError(f"`image` must have 2 or 3 axes, not {image.ndim}. Flood one frame at a time.")
    if image.dtype.kind not in "biuf":
        raise InputError(f"`image` must hold real numbers, not {image.dtype}.")
    if markers.dtype.kind not in "biu":
        raise InputError(f"`markers` must hold integers, not {markers.dtype}. Convert it with .astype(int).")
    for name, array in {"markers": markers, "mask": mask}.items():
        if array.shape != image.shape:
            raise InputError(f"`{name}` has shape {array.shape}, but `image` has shape {image.shape}.")


def _faces(*arrays: NDArray[Any]) -> list[Arrays]:
    """What the chunks around need of this one: its last and its first layer along each axis."""
    layers = [(*[slice(None)] * axis, end) for axis in range(3) for end in (slice(-1, None), slice(0, 1))]
    return [[array[layer].copy() for array in arrays] for layer in layers]


def _flood(own: Arrays, beside: list[list[Arrays] | None], core: Box, shape: Index) -> tuple[Nodes, BlockGraph]:
    """The halo's edges and corners stay outside the mask, since no voxel of the core touches them."""
    window = expand(core, (1, 1, 1), shape)
    inner = relative(core, window)
    padded: Arrays = []
    for which, array in enumerate(own):
        dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
        if window == core:
            padded.append(array.astype(dtype, copy=False))
            continue
        padded.append(np.zeros(box_shape(window), dtype))
        padded[-1][inner] = array
        for side, faces in enumerate(beside):
            if faces:
                layer = slice(-1, None) if side % 2 else slice(0, 1)
                padded[-1][(*inner[: side // 2], layer, *inner[side // 2 + 1 :])] = faces[side][which]
    image, mask, markers = padded
    if image.dtype.kind == "f" and np.isnan(image.min()):
        mask = mask & ~np.isnan(image)
    return flood_block(image, mask, markers, core, window, shape)


def _merge(graphs: list[BlockGraph], counts: Index) -> dict[Index, NDArray[Any]]:
    by_index = dict(zip(np.ndindex(*counts), graphs, strict=True))
    merged = merge_blocks(by_index, by_index.__getitem__)
    return {index: merged.seed_values[table] for index, table in merged.tables.items()}


def _relabel(flooded: tuple[Nodes, BlockGraph], table: NDArray[Any]) -> NDArray[Any]:
    return look_up(table, flooded[0])
