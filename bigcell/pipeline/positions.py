"""`--position all`: a result for each series, well or view of a source."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bigcell.errors import BigcellError, InputError
from bigcell.movie.locations import digest
from bigcell.movie.sources import list_positions
from bigcell.progress import log, say
from bigcell.settings import PathLike, Settings, path
from bigcell.store.folder import Folder

Outcome = TypeVar("Outcome")

_LONGEST_NAME = 80


def for_each_position(
    source: Any, out: PathLike, settings: Settings, progress: bool, command: Callable[[Path, Settings], Outcome]
) -> dict[str, Outcome]:
    """Calls `command(folder, settings)` for each position, with a folder of its own in `out`.

    A failure does not stop the others. It is raised at the end: as InputError if bad input was the only cause.
    """
    if settings.corrections:
        raise InputError("Corrections name the cells of one result. Give --corrections with one --position.")
    names, root = list_positions(source), path(out)
    if root.is_file() or Folder(root).read_run():
        raise InputError(f"{root} is {'a file' if root.is_file() else 'one result'}. Give --position all a new folder.")
    outcomes, failures = {}, dict[str, Exception]()
    for number, (name, folder) in enumerate(folder_names(names).items(), 1):
        say(f"Position {name} ({number} of {len(names)}) goes to {root / folder}", progress)
        try:
            outcomes[name] = command(root / folder, replace(settings, position=name))
        except Exception as error:  # whatever it is, the other positions may be fine
            log.info("Position %s failed", name, exc_info=True)
            say(f"Position {name} failed: {error}", progress)
            failures[name] = error
    if failures:
        kind = InputError if all(isinstance(error, InputError) for error in failures.values()) else BigcellError
        lines = "".join(f"\n  {name}: {str(error) or type(error).__name__}" for name, error in failures.items())
        done = f"; the others are in {root}" * bool(outcomes)
        raise kind(f"{len(failures)} of {len(names)} positions failed{done}:{lines}") from next(iter(failures.values()))
    return outcomes


def folder_names(names: list[str]) -> dict[str, str]:
    """For each name, one that any file system takes, and that differs from the others even without letter case."""
    folders: dict[str, str] = {}
    taken = set()
    for name in names:
        folder = re.sub(r"[^\w.+-]+", "_", name).strip("._-")[:_LONGEST_NAME]
        if not folder or folder.casefold() in taken or re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", folder):
            folder = f"{digest(name)[:6]}_{folder}".rstrip("_")
        taken.add(folder.casefold())
        folders[name] = folder
    return folders
