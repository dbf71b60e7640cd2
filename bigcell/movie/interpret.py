"""Settles axes, channel and voxel size from what a source declares and what the user says. It never guesses."""

import math

import numpy as np

from bigcell.errors import InputError
from bigcell.movie.arrays import MOST_CHANNELS
from bigcell.movie.movie import Movie
from bigcell.movie.stored import UNKNOWN_AXIS, Stored
from bigcell.settings import Settings

MOST_FRAME_VOXELS = 2**41


def interpret(name: str, stored: Stored, settings: Settings, in_memory: bool, needs_z_step: bool = True) -> Movie:
    shape = tuple(stored.array.shape)
    if len(shape) < 2 or 0 in shape or np.dtype(stored.array.dtype).kind not in "biuf":
        raise InputError(
            f"{name} is not an image: it holds {stored.array.dtype} in the shape {shape}. "
            "Give real numbers with at least the axes Y and X."
        )
    axes, axes_source = _axes(name, stored, settings, in_memory)
    lengths = dict(zip(axes, shape, strict=True))
    if math.prod(lengths.get(axis, 1) for axis in "ZYX") > MOST_FRAME_VOXELS:
        raise InputError(f"A frame of {name} has over two trillion voxels, which is past the limit. Check --axes.")
    channel = _channel(name, stored, lengths.get("C", 1), settings.channel)

    sizes, source = stored.sizes, f"from {stored.origin}"
    if settings.voxel_size:
        sizes, source = sizes | dict(zip("XYZ", settings.voxel_size[::-1], strict=False)), "from --voxel-size"
    missing = [axis for axis in "ZYX" if axis not in sizes and (axis != "Z" or lengths.get("Z", 1) > 1)]
    if missing and lengths.get("Z", 1) > 1 and needs_z_step:
        raise InputError(
            f"{name} is a 3D stack, but its voxel size along {', '.join(missing)} is not given in a physical unit. "
            "Add --voxel-size Z,Y,X in micrometres, such as --voxel-size 2,0.26,0.26"
        )
    if missing:
        sizes, source = {}, "since none is stated: give --voxel-size for micrometres"
    z, y, x = (float(sizes.get(axis, 1)) for axis in "ZYX")
    frames = stored.array.finished_frames(axes.index("T") if "T" in axes else None) or lengths.get("T", 1)
    # A shift that is stated in micrometres stays, even if the voxel size is overruled.
    units = [stored.sizes.get(axis, size) if sizes else 1 for axis, size in zip("ZYX", (z, y, x), strict=True)]
    origins = _origins(name, stored, channel, frames, units)
    return Movie(name, stored, axes, frames, channel, (z, y, x), not missing, axes_source, source, origins)


def _origins(name: str, stored: Stored, channel: int, frames: int, units: list[float]) -> tuple[tuple[float, ...], ...]:
    offsets = np.array(stored.offsets, np.float64, ndmin=3)
    origins = (offsets[min(channel, len(offsets) - 1), :frames] * units).round(9) + 0.0  # no negative zero
    if not np.isfinite(origins).all():
        raise InputError(f"The origin that {name} declares is not a number. Mend its metadata.")
    return tuple(map(tuple, origins[: 1 if (origins == origins[0]).all() else None].tolist()))


def _axes(name: str, stored: Stored, settings: Settings, in_memory: bool) -> tuple[str, str]:
    shape = tuple(stored.array.shape)
    if settings.axes:
        return _given_axes(name, stored, settings.axes), "--axes"
    axes = list(stored.axes)
    source = stored.origin
    undeclared = not {"Y", "X"} & set(axes) and set(axes[-2:]) == {UNKNOWN_AXIS}
    if undeclared and (len(shape) == 2 or min(shape[-2:]) > MOST_CHANNELS):
        axes[-2:], source = "YX", "the shape"
    unknown = [i for i, axis in enumerate(axes) if axis == UNKNOWN_AXIS and shape[i] > 1]
    has_z_step = len(settings.voxel_size or ()) == 3 or "Z" in stored.sizes
    # Whoever states a z step has said that the one open axis is Z.
    if unknown == [len(shape) - 3] and "Z" not in axes and shape[-3] > MOST_CHANNELS and has_z_step:
        axes[-3], source, unknown = "Z", "the shape and the z step", []
    elif in_memory and "".join(axes) == UNKNOWN_AXIS * 2 + "YX" and _could_be_tzyx(shape):
        axes, source, unknown = list("TZYX"), "the order that arrays are taken to have", []
    known = [axis for axis in axes if axis != UNKNOWN_AXIS]
    if unknown or len(set(known)) < len(known) or not {"Y", "X"} <= set(known):
        examples = {2: "YX", 3: "ZYX for a volume or --axes TYX for a 2D movie", 4: "TZYX or --axes ZCYX"}
        raise InputError(
            f"The axes of {name} are ambiguous: it has the shape {shape}, declared as {stored.axes}. Name them in "
            f"that order, out of T, C, Z, Y and X, such as --axes {examples.get(len(shape), 'TCZYX')}."
            + " A volume also needs --voxel-size Z,Y,X."
            * (not has_z_step)
        )
    return "".join(axes), source


def _could_be_tzyx(shape: tuple[int, ...]) -> bool:
    """Not if the second axis is as short as one of channels, or the last as short as one of time."""
    return not 1 < shape[1] <= MOST_CHANNELS and 2 * shape[3] >= min(shape[1:3])


def _given_axes(name: str, stored: Stored, given: str) -> str:
    """They may leave out the axes that run over files, or all those of length 1."""
    shape = tuple(stored.array.shape)
    over_files = stored.axes[: stored.file_axes]
    if len(given) == len(shape):
        return given
    if len(over_files + given) == len(shape) and not set(over_files) & set(given):
        return over_files + given
    if len(given) == sum(n > 1 for n in shape):
        letters = iter(given)
        return "".join(next(letters) if n > 1 else UNKNOWN_AXIS for n in shape)
    raise InputError(f"--axes {given} names {len(given)} axes, but {name} has the shape {shape}. Give one letter each.")


def _channel(name: str, stored: Stored, count: int, wanted: str | None) -> int:
    names = stored.channels if len(stored.channels) == count else [""] * count
    if wanted is None and count == 1:
        return 0
    if wanted and wanted.isdecimal() and int(wanted) < count:
        return int(wanted)
    matches = [i for i, label in enumerate(names) if wanted and label.casefold() == wanted.casefold()]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"{i} {label}".strip() for i, label in enumerate(names[:8])) + ", ..." * (count > 8)
    problem = f"has no channel {wanted!r}; it has" if wanted else "has"
    raise InputError(
        f"{name} {problem} {count} channel{'s' * (count > 1)} ({listed}). Pick the nuclei with --channel. If these "
        f"are planes or frames, name the axes of its shape {tuple(stored.array.shape)} with --axes, such as --axes ZYX."
    )
