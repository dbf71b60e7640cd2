"""Many TIFF files as one movie. The numbers in their names say where each belongs."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigcell.errors import InputError
from bigcell.movie.stored import Stored
from bigcell.movie.tiff_reader import TiffArray, read_tiff

_FIELD_WORDS = {
    "T": ("t", "tp", "tm", "tl", "time", "timepoint", "frame"),
    "C": ("c", "ch", "chn", "cam", "channel", "w"),
    "Z": ("z", "plane", "pln", "slice"),
    "position": ("p", "pos", "position", "s", "series", "view", "angle", "well", "tile"),
}


@dataclass(frozen=True)
class _FileGrid:
    files: dict[tuple[int, ...], TiffArray]
    counts: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, key: tuple[int | slice, ...]) -> NDArray[Any]:
        outer, inner = key[: len(self.counts)], key[len(self.counts) :]
        picks = [np.arange(n)[part] for n, part in zip(self.counts, outer, strict=True)]
        parts = [self.files[index][inner] for index in product(*map(np.atleast_1d, picks))]
        stacked = np.stack(parts) if len(parts) > 1 else parts[0]
        return stacked.reshape(*(len(pick) for pick in picks if pick.ndim), *parts[0].shape)


def read_tiff_series(paths: list[Path]) -> Stored:
    if len(paths) == 1:
        return read_tiff(paths[0])
    words, numbers, others = _split_names(paths)
    example = next(iter(numbers))
    columns = [sorted(set(column)) for column in zip(*numbers.values(), strict=True)]
    varying = [i for i, values in enumerate(columns) if len(values) > 1]
    axes = _name_fields(words, varying, example)
    places = {tuple(row[i] for i in varying): path for path, row in numbers.items()}
    if len(places) < len(numbers):
        raise InputError(f"Two files like {example} carry the same number. Remove one, or give a pattern with *.")
    remarks = [f"ignored {len(others)} TIFF files named otherwise, such as {others[0].name}"] if others else []
    for axis, i in zip(axes, varying, strict=True):
        _check_unbroken(axis, columns[i], example)

    first = read_tiff(example)
    counts = tuple(len(columns[i]) for i in varying)
    files = {}
    for index, place in zip(np.ndindex(counts), product(*(columns[i] for i in varying)), strict=True):
        if place not in places:
            named = ", ".join(f"{axis}={n}" for axis, n in zip(axes, place, strict=True))
            raise InputError(
                f"Beside {example}, the file for {named} is missing. Restore it, or give a pattern with *."
            )
        files[index] = array = read_tiff(places[place]).array
        if (array.shape, array.dtype.name) != (first.array.shape, first.array.dtype.name):
            raise InputError(
                f"{array.path} has shape {array.shape} ({array.dtype.name}), but {example.name} has shape "
                f"{first.array.shape} ({first.array.dtype.name}). All frames must be alike: crop or pad them, "
                "or give a pattern with * that matches only those of one shape."
            )
    return replace(
        first,
        array=_FileGrid(files, counts, counts + first.array.shape, first.array.dtype),
        chunks=(1,) * len(counts) + first.chunks,
        axes=axes + first.axes,
        kind=f"{len(files)} TIFF files, with {' and '.join(axes)} from their names",
        paths=[array.path for array in files.values()],
        file_axes=len(counts),
        remarks=remarks,
    )


def _split_names(paths: list[Path]) -> tuple[tuple[str, ...], dict[Path, list[int]], list[Path]]:
    """The text around the numbers, each file's numbers, and the stray files that are named unlike any other."""
    families: dict[tuple[str, ...], dict[Path, list[int]]] = defaultdict(dict)
    for path in sorted(paths):
        pieces = re.split(r"(\d+)", str(path.with_suffix("")))
        families[tuple(piece.lower() for piece in pieces[::2])][path] = [int(n) for n in pieces[1::2]]
    series = [words for words, members in families.items() if len(members) > 1]
    if len(series) != 1:
        examples = [next(iter(families[words])) for words in series or families]
        pattern = examples[0].with_name(re.sub(r"\d+", "*", examples[0].name))
        raise InputError(
            f"The TIFF files in {examples[0].parent} are not one numbered series: there are names like "
            f"{' and '.join(path.name for path in examples[:3])}. Give one file, or a pattern such as '{pattern}'."
        )
    numbers = families[series[0]]
    return series[0], numbers, [path for path in paths if path not in numbers]


def _name_fields(words: tuple[str, ...], varying: list[int], example: Path) -> str:
    """The axis of each number that varies, from the word before it. A lone number is time."""
    axes = []
    for i in varying:
        word = re.split(r"[^a-z]", words[i].rstrip("_-= ."))[-1]
        named = (axis for axis, names in _FIELD_WORDS.items() if word in names)
        axes.append(next(named, "T" if len(varying) == 1 else "position"))
    if "position" in axes or len(set(axes)) < len(axes):
        pieces = re.split(r"(\d+)", str(example))
        pieces[2 * varying[axes.index("T") if "T" in axes else 0] + 1] = "*"
        remedy = f"a pattern in which only time varies, such as '{''.join(pieces)}'" if len(axes) > 1 else "one file"
        raise InputError(
            f"The numbers in names like {example.name} do not just count time. Give {remedy}, or name the "
            "files like t001_ch0.tif."
        )
    return "".join(axes)


def _check_unbroken(axis: str, values: list[int], example: Path) -> None:
    step = min(b - a for a, b in pairwise(values)) if len(values) > 2 else 1
    for a, b in pairwise(values):
        if b - a != step and axis != "C":
            raise InputError(
                f"Files like {example} jump from number {a} to {b}, so number {a + step} is missing. Restore it, put a "
                "blank image in its place, or give a pattern with * that matches an unbroken run."
            )
