"""Picks one of the series, wells or views in a source."""

import re
from collections import Counter
from collections.abc import Sequence

from bigcell.errors import InputError

ALL = "all"
_MOST_LISTED = 24


class SeveralPositions(InputError):
    names: Sequence[str] = ()


def pick(
    source: object, names: Sequence[str], wanted: str | None, numbers: Sequence[int] | None = None, tiles: bool = False
) -> tuple[int, str | None]:
    """The index of the one that is wanted, and its name if there are others.

    It is wanted by name, or by its number in `numbers`, which count from 0 unless the source has its own.
    """
    if not names:
        raise InputError(f"{source} has no image in it. Give the path of an image.")
    numbers = numbers or range(len(names))
    counts = Counter(names)
    names = [
        name if name and counts[name] == 1 else f"{name} {n}".strip() for name, n in zip(names, numbers, strict=True)
    ]
    found = range(len(names)) if wanted is None else [] if wanted == ALL else _matches(names, numbers, wanted)
    if len(found) == 1:
        return found[0], names[found[0]] if len(names) > 1 else None

    shown = [name if name == str(n) else f"{n} {name!r}" for name, n in zip(names, numbers, strict=True)]
    listed = ", ".join(shown[:_MOST_LISTED]) + ", ..." * (len(shown) > _MOST_LISTED)
    problem = "holds" if wanted in (None, ALL) else f"has no single position {wanted!r}; it holds"
    what, fuse = (
        ("unfused tile", "Fuse them first, with BigStitcher for example. Or pick") if tiles else ("image", "Pick")
    )
    error = SeveralPositions(
        f"{source} {problem} {len(names)} {what}{'s' * (len(names) > 1)} ({listed}). {fuse} one with --position, by "
        "name or number; `run`, `segment` and `track` also take --position all."
    )
    error.names = names
    raise error


def _matches(names: Sequence[str], numbers: Sequence[int], wanted: str) -> list[int]:
    """A1 is the well A/1, which stands for its field if it has just one."""

    def words(name: str) -> list[str]:
        return [word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", name.casefold())]

    exact = [i for i, name in enumerate(names) if name == wanted]
    if wanted.isdecimal():
        return exact or [i for i, n in enumerate(numbers) if n == int(wanted)]
    given = words(wanted)
    alike = [i for i, name in enumerate(names) if words(name) == given]
    return exact or alike or [i for i, name in enumerate(names) if words(name.rpartition("/")[0]) == given]
