"""Many TIFF files as one movie. The numbers in their names say where each belongs."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

from bigcell.errors import InputError
from bigcell.movie.arrays import Index, LazyArray, Stack
from bigcell.movie.locations import Location, locate, opening
from bigcell.movie.positions import pick
from bigcell.movie.stored import Stored
from bigcell.movie.tiff_pages import images_of, index_series, open_tiff, unlike
from bigcell.movie.tiff_reader import read_tiff

_FIELD_WORDS = {
    "T": ("t", "tp", "tm", "tl", "time", "timepoint", "frame"),
    "C": ("c", "ch", "chn", "cam", "channel", "w"),
    "Z": ("z", "plane", "pln", "slice"),
    "P": ("p", "pos", "position", "s", "series", "view", "angle", "well", "tile"),
}
_NUMBER = re.compile(r"([0-9]+)")
# The other files are checked as they are read.
_MOST_OPENED = 24

Numbered = dict[str, Index]  # the numbers in each name


@dataclass(frozen=True)
class _Files:
    """Holds the rule for the names, not the names, since it is sent with every task."""

    like: Any
    template: str
    numbers: list[Sequence[int]]
    irregular: dict[Index, str]

    def name(self, index: Index) -> str:
        regular = self.template.format(*(values[i] for values, i in zip(self.numbers, index, strict=True)))
        return self.irregular.get(index, regular)

    def __call__(self, index: Index) -> LazyArray:
        return replace(self.like, location=locate(self.name(index)))


def read_tiff_series(sizes: dict[str, int], position: str | None) -> Stored:
    """`sizes` has the bytes of each file, by its whole path."""
    names = sorted(sizes)
    if len(names) == 1 or _names_the_others(locate(names[0])):
        return read_tiff(locate(names[0]), position)
    words, numbered, others = _split_names(names)
    fields = _name_fields(words, numbered)
    numbered, picked = _one_position(words, numbered, fields, position)
    columns = {i: sorted({row[i] for row in numbered.values()}) for i, axis in fields.items() if axis != "P"}
    example = min(numbered, key=numbered.__getitem__)
    numbers = [_unbroken(fields[i], values, example) for i, values in columns.items()]
    places = [{n: place for place, n in enumerate(values)} for values in numbers]
    files = {tuple(p[row[i]] for p, i in zip(places, columns, strict=True)): name for name, row in numbered.items()}
    if len(files) < len(numbered):
        raise InputError(f"Two files like {example} carry the same number. Remove one, or give a pattern with *.")

    axes, counts = "".join(fields[i] for i in columns), [len(values) for values in numbers]
    if math.prod(counts) > 2 * len(files) + 1000:
        raise InputError(f"The numbers in names like {example} leave most places empty. Give a pattern with *.")
    first = read_tiff(locate(example))
    grid = _Files(first.array, _template(example, list(columns)), numbers, {})
    grid.irregular.update({index: name for index, name in files.items() if name != grid.name(index)})
    faults = _damaged(files, sizes, first.array, axes)
    for index in product(*map(range, counts)):
        if index not in files:
            named = ", ".join(f"{axis}={values[i]}" for axis, values, i in zip(axes, numbers, index, strict=True))
            faults[index] = f"Beside {example}, the file for {named} is missing. Restore it, or give a pattern with *."
    return replace(
        first,
        array=Stack.of(counts, first.array, grid, faults),
        axes=axes + first.axes,
        kind=f"{len(files)} TIFF files, with {' and '.join(axes)} from their names" if axes else first.kind,
        position=picked,
        file_axes=len(counts),
        remarks=[f"ignored {len(others)} TIFF files named otherwise, such as {_base(others[0])}"] if others else [],
    )


def _base(name: str) -> str:
    return locate(name).name


def _names_the_others(location: Location) -> bool:
    """As the files of one OME-TIFF data set do."""
    with suppress(InputError), opening(location, "TIFF"), open_tiff(location) as file:
        return file.is_ome and any(series.is_multifile for series in file.series)
    return False


def _split_names(names: list[str]) -> tuple[tuple[str, ...], Numbered, list[str]]:
    """The text around the numbers, each file's numbers, and the stray files that are named unlike any other."""
    families: dict[tuple[str, ...], Numbered] = defaultdict(dict)
    for name in names:
        pieces = _NUMBER.split(name.rpartition(".")[0].lower())
        families[tuple(pieces[::2])][name] = tuple(map(int, pieces[1::2]))
    series = [words for words, members in families.items() if len(members) > 1]
    if len(series) != 1:
        examples = [locate(next(iter(families[words]))) for words in series or families]
        pattern = examples[0].parent / _NUMBER.sub("*", examples[0].name)
        raise InputError(
            f"The TIFF files in {examples[0].parent} are not one numbered series: there are names like "
            f"{' and '.join(path.name for path in examples[:3])}. Give one file, or a pattern such as '{pattern}'."
        )
    numbered = families[series[0]]
    return series[0], numbered, [name for name in names if name not in numbered]


def _word(text: str) -> str:
    return re.split(r"[^a-z]", text.rstrip("_-= ."))[-1]


def _name_fields(words: tuple[str, ...], numbered: Numbered) -> dict[int, str]:
    """The axis of each number that varies, from the word before it; P is the position. A lone number is time."""
    varying = [i for i, column in enumerate(zip(*numbered.values(), strict=True)) if len(set(column)) > 1]
    fields = {}
    for i in varying:
        named = (axis for axis, names in _FIELD_WORDS.items() if _word(words[i]) in names)
        fields[i] = next(named, "T" if len(varying) == 1 else "")
    axes = [axis for axis in fields.values() if axis != "P"]
    if "" in axes or len(set(axes)) < len(axes):
        example = next(iter(numbered))
        pieces = _NUMBER.split(example)
        pieces[2 * next((i for i in varying if fields[i] == "T"), varying[0]) + 1] = "*"
        raise InputError(
            f"The numbers in names like {_base(example)} do not just count time. Give a pattern in which only time "
            f"varies, such as '{''.join(pieces)}', or name the files like t001_ch0.tif."
        )
    return fields


def _one_position(
    words: tuple[str, ...], numbered: Numbered, fields: dict[int, str], wanted: str | None
) -> tuple[Numbered, str | None]:
    where = {i: _word(words[i]) for i, axis in fields.items() if axis == "P"}
    groups: dict[Index, Numbered] = defaultdict(dict)
    for name, row in numbered.items():
        groups[tuple(row[i] for i in where)][name] = row
    keys = sorted(groups)
    names = ["_".join(f"{word}{n}" for word, n in zip(where.values(), key, strict=True)) for key in keys]
    numbers = [key[0] for key in keys] if len(where) == 1 else None
    index, picked = pick(locate(next(iter(numbered))).parent, names, wanted, numbers, "tile" in where.values())
    return groups[keys[index]], picked


def _unbroken(axis: str, values: list[int], example: str) -> Sequence[int]:
    if axis == "C":
        return values
    step = min(b - a for a, b in pairwise(values)) if len(values) > 2 else 1
    for a, b in pairwise(values):
        if b - a != step:
            raise InputError(
                f"Files like {example} jump from number {a} to {b}, so number {a + step} is missing. Restore it, put a "
                "blank image in its place, or give a pattern with * that matches an unbroken run."
            )
    return range(values[0], values[-1] + 1, step)


def _template(example: str, fields: list[int]) -> str:
    pieces = _NUMBER.split(example.replace("{", "{{").replace("}", "}}"))
    for i in fields:
        pieces[2 * i + 1] = f"{{:0{len(pieces[2 * i + 1])}d}}"
    return "".join(pieces)


def _damaged(files: dict[Index, str], sizes: dict[str, int], like: LazyArray, axes: str) -> dict[Index, str]:
    """Opens the last few files of the last frame, and those whose size is least like the usual."""
    time = max(axes.find("T"), 0)
    usual = statistics.median(sizes[name] for name in files.values())
    odd = sorted(files, key=lambda index: -abs(sizes[files[index]] - usual))[:_MOST_OPENED]
    latest = sorted(files, key=lambda index: (index[time : time + 1], index))[-_MOST_OPENED // 3 :]
    faults = {}
    for index in sorted({*odd, *latest}):
        location = locate(files[index])
        try:
            with opening(location, "TIFF"), open_tiff(location) as file:
                series = images_of(file)[0]
                array = index_series(location, file, series)
        except InputError as error:
            faults[index] = str(error)
            continue
        if (array.shape, array.dtype.name) != (like.shape, like.dtype.name):
            faults[index] = unlike(location, array, _base(str(like.location)), like)
            # A file that does not say how many planes it has may be getting more.
            growing = array.shape[-2:] == like.shape[-2:] and math.prod(array.shape) < math.prod(like.shape)
            if series.kind not in ("generic", "uniform") or not growing:
                raise InputError(faults[index])
    return faults
