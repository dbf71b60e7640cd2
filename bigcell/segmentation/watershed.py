"""The block-wise watershed on Dask arrays."""

from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import overlap_internal
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from numpy.typing import NDArray

from bigcell.blocks.grid import Box, Index, expand
from bigcell.errors import InputError
from bigcell.segmentation.flood import MOST_WINDOW_VOXELS, BlockGraph, Nodes, flood_block, look_up
from bigcell.segmentation.merge import merge_blocks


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
    depth = {axis: int(len(sizes) > 1) for axis, sizes in enumerate(chunks)}
    windows = [overlap_internal(array.rechunk(chunks), depth) for array in (image, mask, markers)]
    parts = [[slice(*ends) for ends in pairwise(np.cumsum((0, *sizes)).tolist())] for sizes in chunks]

    name = f"watershed-{tokenize(image, markers, mask)}"
    indices = list(np.ndindex(*map(len, chunks)))
    tasks = []
    for index in indices:
        core = tuple(axis[i] for axis, i in zip(parts, index, strict=True))
        inputs = [TaskRef((window.name, *index)) for window in windows]
        flooded = Task((f"flood-{name}", *index), _flood, *inputs, core, image.shape)
        table = Task((f"table-{name}", *index), dict.__getitem__, TaskRef(f"merge-{name}"), index)
        tasks += [
            flooded,
            Task((f"graph-{name}", *index), tuple.__getitem__, flooded.ref(), 1),
            table,
            Task((name, *index), _relabel, flooded.ref(), table.ref()),
        ]
    graphs = List(*(TaskRef((f"graph-{name}", *index)) for index in indices))
    tasks.append(Task(f"merge-{name}", _merge, graphs, tuple(map(len, chunks))))
    layers = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, windows)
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


def _flood(
    image: NDArray[Any], mask: NDArray[np.bool_], markers: NDArray[Any], core: Box, shape: Index
) -> tuple[Nodes, BlockGraph]:
    image = image.astype(
        np.float32 if image.dtype == np.float16 else image.dtype.newbyteorder("="), copy=False
    )
    markers = markers.astype(markers.dtype.newbyteorder("="), copy=False)
    if image.dtype.kind == "f":
        mask = mask & (image == image)
    return flood_block(image, mask, markers, core, expand(core, (1, 1, 1), shape), shape)


def _merge(graphs: list[BlockGraph], counts: Index) -> dict[Index, NDArray[Any]]:
    merged = merge_blocks(zip(np.ndindex(*counts), graphs, strict=True))
    return {index: merged.seed_values[table] for index, table in merged.tables.items()}


def _relabel(flooded: tuple[Nodes, BlockGraph], table: NDArray[Any]) -> NDArray[Any]:
    return look_up(table, flooded[0])
