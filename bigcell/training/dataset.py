"""Reads DATA/images and DATA/masks, and names all that is wrong with them before any work starts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray
from skimage import measure

from bigcell.blocks.grid import Box
from bigcell.errors import InputError
from bigcell.models.settings import ModelSettings
from bigcell.movie.movie import Movie
from bigcell.movie.sources import open_with
from bigcell.movie.tiff_reader import TIFF_SUFFIXES, read_tiff
from bigcell.progress import progress_bar
from bigcell.settings import Settings, TrainingSettings
from bigcell.training.samples import UNKNOWN, Sample, make_sample, mask_diameter

_MOST_VOXELS = 2**30
_LAYOUT = "DATA needs the folders images/ and masks/, with a TIFF of the same name in each for every example."


@dataclass(frozen=True)
class Pair:
    image: Movie
    mask: Movie


def find_pairs(data: Path, settings: TrainingSettings) -> list[Pair]:
    images, masks = tiffs_in(data / "images"), tiffs_in(data / "masks")
    faults = [f"{images[name]} has no mask" for name in images if name not in masks]
    faults += [f"{masks[name]} has no image" for name in masks if name not in images]
    pairs = []
    for name in (name for name in images if name in masks):
        try:
            pairs.append(_open_pair(images[name], masks[name], settings))
        except InputError as error:
            faults.append(str(error))
    _refuse(faults, _LAYOUT)
    return pairs


def mask_diameters(pairs: list[Pair], ignore: int | None) -> list[float]:
    """Pixels across each mask's nuclei. One without any gets the median."""
    diameters, faults = [], []
    for pair in pairs:
        try:
            diameters.append(mask_diameter(read_labels(pair.mask, ignore)))
        except InputError as error:
            faults.append(str(error))
    _refuse(faults, "A mask holds 0 for background, and another whole number for each nucleus.")
    known = [diameter for diameter in diameters if diameter]
    if not known:
        raise InputError("No mask holds a nucleus. A mask holds 0 for background, and a number for each nucleus.")
    return [diameter or float(np.median(known)) for diameter in diameters]


def load_samples(
    pairs: list[Pair], model: ModelSettings, ignore: int | None, progress: bool, diameters: list[float] | None = None
) -> list[Sample]:
    """Each is scaled by its own nuclei's diameter, unless others are given."""
    diameters, samples = diameters or mask_diameters(pairs, ignore), []
    with progress_bar("prepare", len(pairs), "image", progress) as bar:
        for pair, diameter in zip(pairs, diameters, strict=True):
            z_step = pair.image.voxel_size[0] / pair.image.voxel_size[2]
            image, labels = pair.image.read(0), read_labels(pair.mask, ignore)
            name = Path(pair.image.name).stem
            samples.append(make_sample(name, image, labels, z_step, diameter, model))
            bar.update()
    return samples


def _refuse(faults: list[str], remedy: str) -> None:
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults[:30]) + f"\n  and {len(faults) - 30} more" * (
            len(faults) > 30
        )
        raise InputError(f"The training data cannot be used as it is:{listed}\n{remedy}")


def tiffs_in(folder: Path, remedy: str = _LAYOUT) -> dict[str, Path]:
    paths = natsorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in TIFF_SUFFIXES)
    if not paths:
        raise InputError(f"There are no TIFF files in {folder}. {remedy}")
    by_name = {path.stem.casefold(): path for path in paths}
    _refuse(
        [f"{p} has the name of {by_name[p.stem.casefold()].name}" for p in paths if by_name[p.stem.casefold()] != p],
        remedy,
    )
    return by_name


def _open_pair(image: Path, mask: Path, settings: TrainingSettings) -> Pair:
    stored = read_tiff(image)
    shape, mask_shape = stored.array.shape, read_tiff(mask).array.shape
    if shape != mask_shape:
        raise InputError(f"{image} has the shape {shape}, but its mask has {mask_shape}")
    if len(shape) > 3 or stored.axes[-2:] != "YX" or stored.axes[0] == "T":
        raise InputError(f"{image} is not one channel of one image or volume: its axes are {stored.axes} {shape}")
    if np.prod(shape) > _MOST_VOXELS:
        raise InputError(f"{image} has over a billion voxels; cut out the parts that are annotated")
    axes = "ZYX"[-len(shape) :]
    stated = set(axes) <= set(stored.sizes)
    movie = open_with(image, Settings(axes=axes, voxel_size=None if stated else settings.voxel_size))
    return Pair(movie, open_with(mask, Settings(axes=axes), needs_z_step=False))


def read_labels(mask: Movie, ignore: int | None, box: Box = (slice(None),) * 3) -> NDArray[np.int32]:
    """Nuclei from 1, and UNKNOWN for the ignore value, for negative values, and between lone annotated planes."""
    values = mask.read(0, box)
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        raise InputError(f"{mask.name} holds fractions or NaN, so it is no label image")
    unknown = (values < 0) | (values == ignore)
    values = np.where(unknown, 0, values).astype(np.int64)
    ids = np.union1d(values, [0])
    # A black-and-white mask, or one whose few colours were used again, has a nucleus in each separate piece.
    pieces = measure.label(values)
    labels = pieces if pieces.max() >= 2 * (len(ids) - 1) else np.searchsorted(ids, values)
    annotated = labels.max(axis=(1, 2)) > 0
    if len(annotated) > 1 and annotated.any() and not (annotated[1:] & annotated[:-1]).any():
        unknown[~annotated] = True
    return np.where(unknown, UNKNOWN, labels).astype(np.int32)
