"""Compressed TIFF stacks of frames that need not fit in memory."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from imagecodecs import zlibng_encode
from numpy.typing import DTypeLike, NDArray

from bigcell.blocks.grid import BlockGrid, Box
from bigcell.store.labels import LabelStore

THREADS = 4  # each holds one band or shard
_CLASSIC_BYTES = 2**32 - 2**28  # what a TIFF that is not a BigTIFF can hold, less its tags

Painter = Callable[[Box], NDArray[Any]]


def strips(store: LabelStore, paint: Painter) -> Iterator[bytes]:
    """A frame, plane by plane. It is painted in bands one chunk deep and high, which wait compressed for their turn."""
    shape, chunk = store.levels[0].shape[1:], store.levels[0].chunks[1:]
    bands = BlockGrid(shape, (*chunk[:2], shape[2]))

    def compressed(index: tuple[int, ...]) -> list[bytes]:
        # On labels, this is seven times as fast as libdeflate, and a third the size of its own level 1.
        return [bytes(zlibng_encode(plane, level=2)) for plane in paint(bands.box(index))]

    with ThreadPoolExecutor(THREADS) as pool:
        for z in range(bands.counts[0]):
            for plane in zip(*pool.map(compressed, [(z, y, 0) for y in range(bands.counts[1])]), strict=True):
                yield from plane


def write_stack(
    path: Path, store: LabelStore, data: Iterator[bytes], shape: tuple[int, ...], dtype: DTypeLike, **options: Any
) -> None:
    """`data` comes from `strips`."""
    tifffile.imwrite(
        path,
        data,
        shape=shape,
        dtype=dtype,
        photometric="minisblack",
        compression="zlib",
        rowsperstrip=store.levels[0].chunks[2],
        bigtiff=math.prod(shape) * np.dtype(dtype).itemsize > _CLASSIC_BYTES,
        **options,
    )


def frame_name(stem: str, t: int, frames: int) -> str:
    """Numbers have one width, of at least three digits."""
    return f"{stem}{t:0{max(len(str(frames - 1)), 3)}}.tif"
