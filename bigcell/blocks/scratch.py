"""Frame-wide arrays in scratch storage: an uncompressed file for each block, so that writers never meet."""

import shutil
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bigcell.atomic import replacing
from bigcell.blocks.grid import BlockGrid, Box, Index, behind, box_shape, intersect, relative

Arrays = Mapping[str, NDArray[Any]]
DAMAGE = (ValueError, EOFError, zipfile.BadZipFile)  # what NumPy raises for a file that is cut short


def _name(index: Index) -> str:
    return "_".join(map(str, index))


@dataclass(frozen=True)
class ScratchArray:
    """A block that was never written holds zeros. The array may have `leading` axes before Z, Y and X.

    A block may be written in any smaller type that holds its values.
    """

    folder: Path
    grid: BlockGrid
    dtype: DTypeLike
    leading: Index = ()

    def write(self, index: Index, block: NDArray[Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{_name(index)}.npy") as partial:
            np.save(partial, block)

    def holds(self, box: Box) -> bool:
        """Whether any block that overlaps `box` was written."""
        return any((self.folder / f"{_name(index)}.npy").exists() for index in self.grid.indices(box))

    def pieces(self, box: Box) -> Iterator[tuple[Index, Box, NDArray[Any]]]:
        """For each written block that overlaps `box`: its index, the overlap within `box`, and its values."""
        for index in self.grid.indices(box):
            path, held = self.folder / f"{_name(index)}.npy", self.grid.box(index)
            if path.exists():
                overlap = intersect(box, held)
                yield (
                    index,
                    relative(overlap, box),
                    np.asarray(np.load(path, "r"))[behind(..., relative(overlap, held))],
                )

    def read(self, box: Box, first: Index = ()) -> NDArray[Any]:
        """`first` indexes the leading axes, so that what is not wanted of them is never read."""
        result: NDArray[Any] = np.zeros(self.leading[len(first) :] + box_shape(box), self.dtype)
        for _, part, values in self.pieces(box):
            result[behind(..., part)] = values[first]
        return result


@dataclass(frozen=True)
class Notes:
    """A few small arrays for each block."""

    folder: Path

    def begin(self) -> set[Index]:
        """The blocks that have a note. Asks for no missing file, which NFS would go on calling missing for a while."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return {tuple(map(int, path.stem.split("_"))) for path in self.folder.glob("[0-9]*.npz")}

    def has(self, index: Index) -> bool:
        return (self.folder / f"{_name(index)}.npz").exists()

    def write(self, index: Index, arrays: Arrays) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"{_name(index)}.npz") as partial:
            np.savez(partial, allow_pickle=False, **arrays)

    def read(self, index: Index, *names: str) -> dict[str, NDArray[Any]]:
        """All its arrays, unless some are named."""
        with np.load(self.folder / f"{_name(index)}.npz") as file:
            return {name: file[name] for name in names or file}


def discard(folder: Path) -> None:
    """At one stroke, for half a folder could hold the notes of blocks whose voxels are gone."""
    trash = folder.with_name(f".{folder.name}.trash")
    shutil.rmtree(trash, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(trash), ignore_errors=True)


def is_damaged(folder: Path) -> bool:
    """Files are moved into place whole, but a machine that loses power can leave them cut short all the same."""
    try:
        for path in folder.rglob("[0-9]*.np[yz]"):
            zipfile.ZipFile(path).close() if path.suffix == ".npz" else np.load(path, "r")
    except DAMAGE:
        return True
    return False
