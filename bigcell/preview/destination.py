"""Where a preview may be written: never into the input, nor over a picture of somebody else's."""

import os
import re
from pathlib import Path

from PIL import Image

from bigcell.errors import InputError
from bigcell.movie.zarr_reader import is_zarr
from bigcell.segmentation.source import Source

SIGNATURE = {"Software": "bigcell preview"}


def choose_destination(source: Source, wanted: Path | None, kind: str) -> Path:
    """By default in the current folder or, if that belongs to the input, beside the input."""
    inputs = _input_folders(source)
    if wanted is None:
        name = re.sub(r"[^\w-]+", "-", Path(source.movie.name).name.partition(".")[0]).strip("-")[:100]
        folder = next(f for f in (Path.cwd(), *Path.cwd().parents) if not any(map(f.resolve().is_relative_to, inputs)))
        wanted = folder / f"{name or 'movie'}-{kind}.png"
    if any(map(wanted.resolve().is_relative_to, inputs)):
        raise InputError(f"{wanted} lies inside the input. Give --output a file apart from it.")
    if not (wanted.parent.is_dir() and os.access(wanted.parent, os.W_OK)):
        raise InputError(f"{wanted.parent} is not a folder that can be written to. Give --output a file elsewhere.")
    if wanted.exists() and not _is_preview(wanted):
        raise InputError(f"{wanted} exists and is not an earlier preview. Give --output another name.")
    return wanted


def _input_folders(source: Source) -> list[Path]:
    """The input's own paths, and the zarr groups around them."""
    movies = [movie for movie in (source.movie, source.mask) if movie and movie.on_disk]
    paths = [path.resolve() for movie in movies for path in (Path(movie.name), *movie.stored.paths[:1])]
    return paths + [folder for path in paths for folder in path.parents if is_zarr(folder)]


def _is_preview(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return SIGNATURE.items() <= picture.info.items()
    except OSError:
        return False
