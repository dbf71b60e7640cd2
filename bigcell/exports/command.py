"""`export`."""

from importlib import import_module
from pathlib import Path
from typing import Any

from bigcell.errors import InputError
from bigcell.exports.destination import Destination
from bigcell.exports.settings import FORMATS, ExportSettings
from bigcell.settings import PathLike, path
from bigcell.store.result import Result
from bigcell.store.selection import Selection


def export(out: PathLike | Result, dest: PathLike, *, progress: bool = True, **options: Any) -> Path:
    """Write the result `out` in another program's format, without its rejected cells. Returns the path written.

    Parameters
    ----------
    out : path or `Result`
    dest : path
        A new file or folder. It appears only once it is complete.
    progress : bool
        Whether to show a progress bar.
    **options
        Those of the command, such as ``format="ctc"``, ``frames=(0, 10)``, ``lineages=[3, 17]`` or ``overwrite=True``.

    Raises
    ------
    InputError
        If `dest` is taken, or the format cannot hold the result.
    """
    settings, result, dest = ExportSettings.of(options), Result(out), path(dest)
    meant = next((name for name, endings in FORMATS.items() if dest.name.lower().endswith(endings)), None)
    if (name := settings.format or meant) is None:
        raise InputError(f"The name {dest.name!r} does not tell the format. Give --format: {', '.join(FORMATS)}.")
    is_file = name == "trackmate" or (name == meant and name in ("csv", "tiff"))
    destination = Destination(dest.resolve(), is_file, result, settings.overwrite)
    destination.check()
    selection = Selection(result, result.run, settings.frames, settings.lineages)
    writer = import_module(f"bigcell.exports.{name.replace('-', '_')}")
    with destination.staged() as partial:
        writer.write(partial, selection, progress)
    return dest
