"""Files of settings: TOML, YAML, JSON, or lines of a name and a value."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from bigcell.errors import InputError

_FILLER = re.compile(r'[-"]*|\[[^\]]*\]|sep=')  # a rule, the name of a section, or Excel's hint
_SETTING = re.compile(r"--\w.*|.*=.*|.*[:;,|\t] *[\d.,]+")  # and so no title, whatever its name
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)#.*""")
# A name of several words needs a mark after it, and not just a space.
_NAMES = (r"(\w+(?:[ _-]\w+)*?)(?: ?\([^)]*\))?[\"']? *[=:;,|\t]", r"([\w-]+)[\"']?(?: |$)")


def read_config(path: Path) -> dict[str, Any]:
    """Names as they are written, with sections as dicts. A name that is given twice is an error."""
    text = _read_text(path)
    if (parse := _PARSERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path} is in no known format. Save it as .toml, .yaml or .json.")
    try:
        content = parse(text)
    except (ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{path} is not valid {path.suffix[1:].upper()} ({problem}). Mend that line.") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} holds no names with values. Give one on each line.")
    return content or {}


def read_settings(path: Path, nearest: Callable[[str], str | None]) -> list[tuple[str, Any]]:
    """Names in lower case with underscores, and their values. Sections only serve to group them.

    What people type is often not quite TOML or YAML, so it is then read line by line. Lines at the top are a title
    unless `nearest` finds a known name like their first word.
    """
    try:
        pairs = list(_flatten(read_config(path)))
    except InputError:
        if path.suffix.lower() == ".json":
            raise
        pairs = list(_read_lines(path, nearest))
    return [(_plain(name), value) for name, value in pairs]


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None


def _plain(name: object) -> str:
    return re.sub(r"[ -]+", "_", str(name).strip("- ").lower())


def _flatten(section: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        yield from _flatten(value) if isinstance(value, dict) else [(name, value)]


def _read_lines(path: Path, nearest: Callable[[str], str | None]) -> Iterator[tuple[str, Any]]:
    started = False
    for number, written in enumerate(_read_text(path).split("\n"), 1):
        line = _COMMENT.sub(r"\1", written).strip().strip(",;|\t ")
        if _FILLER.fullmatch(line):
            continue
        found = [match for name in _NAMES if (match := re.match(rf"[\"']?-*{name}(.*)", line))]
        known = [match for match in found if nearest(_plain(match[1]))]
        known.sort(key=lambda match: nearest(_plain(match[1])) != _plain(match[1]))
        if not (started or known or _SETTING.fullmatch(line)):
            continue
        if not found:
            raise InputError(f"Line {number} of {path} is not a setting. Write it like: diameter = 7.5")
        started, (name, value) = True, (known or found)[0].groups()
        yield name, value.strip(" \t=").strip("\"'[]() ") or True
    if not started and _read_text(path).strip():
        raise InputError(f"{path} holds no settings. Write one on each line, like: diameter = 7.5")


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    content = {}
    for name, value in pairs:
        if name in content:
            raise ValueError(f"{name} is given twice")
        content[name] = value
    return content


def _parse_yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """YAML would take the frames 1:30 for ninety, and the position 010 for eight."""

        def construct_object(self, node: Any, deep: bool = False) -> Any:
            if node.tag.endswith((":int", ":float")) and re.search(r":|_|^0\d", node.value):
                return node.value
            return super().construct_object(node, deep)

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            _unique((str(key.value), None) for key, _ in node.value)
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".toml": tomllib.loads,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
    ".json": lambda text: json.loads(text, object_pairs_hook=_unique),
}
