"""Where an export may go, and how it gets there whole or not at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import zarr
from filelock import FileLock, Timeout

from bigcell.errors import InputError
from bigcell.movie.sources import reopen
from bigcell.store.folder import LITTER, remove
from bigcell.store.result import Result

# Lists what an export put in its folder: a file, or an attribute in a zarr, whose readers warn of stray files.
_RECORD = ".bigcell-export"


@dataclass(frozen=True)
class Destination:
    path: Path  # resolved
    is_file: bool
    result: Result
    overwrite: bool

    def check(self) -> None:
        """Raises unless nothing would be lost but what the user asked to replace."""
        self._check_apart()
        path = self.path
        if not path.exists():
            return
        if path.is_dir() == self.is_file:
            found, needed = ("folder", "file") if self.is_file else ("file", "folder")
            raise InputError(f"{path} is a {found}, and this export is a {needed}. Give another DEST.")
        if path.is_dir():
            if _within(Path.cwd(), path):
                raise InputError(f"{path} holds the current folder. Give a new folder inside it as DEST.")
            names = {entry.name for entry in path.iterdir()} - LITTER - {_RECORD}
            if not names:
                return
            if others := sorted(names - _recorded(path)):
                raise InputError(
                    f"{path} exists, and holds {others[0]}, which no export wrote. Give a new or empty folder as DEST."
                )
        if not self.overwrite:
            raise InputError(f"{path} exists already. Give another DEST, or --overwrite to replace it.")

    def _check_apart(self) -> None:
        result, path = self.result, self.path
        parts = [part for part in vars(result).values() if isinstance(part, Path) and part != result.path]
        if _within(result.path, path) or any(_within(path, part) for part in parts):
            raise InputError(f"DEST ({path}) would replace a part of the result {result.path}. Give another.")
        source = result.run["input"]
        inputs = [Path(source["name"])]
        if path.exists() and (movie := reopen(source)):
            inputs += movie.stored.paths
        for held in (held.resolve() for held in inputs if held.is_absolute()):
            # A folder of images may have the result inside it.
            inside = _within(path, held) and not (_within(result.path, held) and _within(path, result.path))
            if inside or _within(held, path) or path.match(str(held)):
                raise InputError(f"DEST ({path}) overlaps the input {source['name']}. Give one apart from it.")

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Yields an empty file or folder beside DEST and with its ending. What a killed export left there goes."""
        path = self.path
        partial, old, lock_path = (
            path.with_name(f".bigcell-{role}.{path.name}") for role in ("partial", "old", "lock")
        )
        lock = FileLock(lock_path, blocking=False)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another export is writing to {path}. Wait for it, or give another DEST.") from None
        except OSError as error:
            raise InputError(f"{path} cannot be written to: {error.strerror}. Give another DEST.") from None
        try:
            remove(partial, old)
            partial.touch() if self.is_file else partial.mkdir()
            yield partial
            if self.result.read_run() != self.result.run:
                raise InputError(f"A run changed {self.result.path} during the export. Export again when it has ended.")
            self.check()
            if not self.is_file:
                _record(partial)
                if path.exists():
                    path.rename(old)
            partial.replace(path)
            remove(old)
        finally:
            remove(partial)
            lock.release()
            remove(lock_path)


def _within(path: Path, outer: Path) -> bool:
    """Also where the file system ignores letter case."""
    existing = (place for place in (path, *path.parents) if place.exists())
    return path.is_relative_to(outer) or (outer.exists() and any(map(outer.samefile, existing)))


def _record(folder: Path) -> None:
    names = sorted(entry.name for entry in folder.iterdir())
    if "zarr.json" in names:
        zarr.open_group(folder, mode="r+").attrs[_RECORD] = names
    else:
        (folder / _RECORD).write_text(json.dumps(names))


def _recorded(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, KeyError):
        if (folder / "zarr.json").exists():
            return set(json.loads((folder / "zarr.json").read_bytes())["attributes"][_RECORD])
        return set(json.loads((folder / _RECORD).read_bytes()))
    return set()
