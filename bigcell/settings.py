"""The options of a run. Commands and Python functions both fill in this one class."""

import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from bigcell.errors import InputError

PathLike = str | os.PathLike[str]
Span = tuple[int | None, int | None]
METHODS = ("distance", "paper", "boundary", "border", "adapted-border", "dual-unet", "j4", "recurrent")


def _parts(value: Any) -> Sequence[Any]:
    """Where something else parts the numbers, a comma between digits is a decimal mark."""
    if not isinstance(value, str):
        return list(value)
    otherwise = re.search(r"[;x]|\d\s+\d", value) and "." not in value
    return re.split(r"\s*[;x\s]\s*" if otherwise else r"\s*[,;x\s]\s*", value.strip())


def positive(value: Any) -> float:
    # A comma is a decimal mark only where it cannot be one of thousands.
    if isinstance(value, str) and not re.fullmatch(r"[1-9]\d{0,2},\d{3}", value.strip()):
        value = value.replace(",", ".")
    if isinstance(value, bool) or not 0 < float(value) < math.inf:
        raise ValueError
    return float(value)


def _switch(value: Any) -> bool:
    """On, off and their like, since a config file may give it as text."""
    if not isinstance(value, str):
        return bool(value)
    return bool(("false", "true", "no", "yes", "off", "on", "0", "1").index(value.lower()) % 2)


def count(value: Any) -> int:
    if positive(value) % 1:
        raise ValueError
    return int(positive(value))


def _share(value: Any) -> float:
    if positive(value) >= 1:
        raise ValueError
    return positive(value)


def preset_name(value: Any) -> str | None:
    if str(value).lower() not in ("paper", "default"):
        raise ValueError
    return "paper" if str(value).lower() == "paper" else None


def _method(value: Any) -> str:
    """However its words are joined."""
    letters = re.sub(r"[-_ ]", "", str(value).lower())
    return METHODS[[name.replace("-", "") for name in METHODS].index(letters)]


def _width(value: Any) -> int:
    if count(value) > 128:
        raise ValueError
    return count(value)


def _seed(value: Any) -> int:
    return count(int(value) + 1) - 1


def _voxel_size(value: Any) -> tuple[float, ...]:
    sizes = tuple(map(positive, _parts(value)))
    if len(sizes) not in (2, 3):
        raise ValueError
    return sizes


def counts(length: int) -> Callable[[Any], tuple[int, ...]]:
    return lambda value: tuple(count(part) for part, _ in zip(_parts(value), range(length), strict=True))


def _span(value: Any) -> Span:
    if isinstance(value, slice | range):
        if value.step not in (None, 1):
            raise ValueError
        value = value.start, value.stop
    ends = [end.strip() or None for end in value.split(":")] if isinstance(value, str) else value
    start, stop = (None if end is None else int(end) for end in ends)
    if (start or 0) < 0 or (stop is not None and stop <= (start or 0)):
        raise ValueError
    return start, stop


def _roi(value: Any) -> tuple[Span, ...]:
    spans = tuple(map(_span, value.split(",") if isinstance(value, str) else value))
    if len(spans) not in (2, 3):
        raise ValueError
    return ((None, None), *spans)[-3:]


def _axes(value: Any) -> str:
    axes = "".join(value).replace(",", "").replace(" ", "").upper()
    if not {"Y", "X"} <= set(axes) <= set("TCZYX") or len(set(axes)) < len(axes):
        raise ValueError
    return axes


def device_name(value: Any) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(value).lower()):
        raise ValueError
    return str(value).lower()


def _memory(value: Any) -> int:
    from dask.utils import parse_bytes

    if parse_bytes(value) < 500e6:
        raise ValueError
    return int(parse_bytes(value))


def is_url(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"[A-Za-z][\w+]+://", value))


def path(value: Any) -> Path:
    return Path(os.fspath(value)).expanduser().absolute()


def option(parse: Callable[[Any], Any], form: str, meaning: str, default: Any = None) -> Any:
    """`form` is empty for a switch. `meaning` serves as the help text, and to explain a wrong value."""
    return field(default=default, metadata={"parse": parse if form else _switch, "form": form, "meaning": meaning})


def flag(name: str) -> str:
    return {"start": "--from", "hindsight": "--no-hindsight"}.get(name, "--" + name.replace("_", "-"))


@dataclass(frozen=True)
class Options:
    """Values may be given as the text that follows the option on the command line."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            try:
                parsed = item.default if value is None else item.metadata["parse"](value)
            except (ValueError, TypeError):
                usage = f"{flag(item.name)} {item.metadata['form'] or 'as true or false'}: {item.metadata['meaning']}"
                raise InputError(f"{value!r} is not valid for {flag(item.name)}. Give {usage}.") from None
            object.__setattr__(self, item.name, parsed)

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        """With those of the file under "config", where `options` say nothing. A switch at its default says nothing."""
        known = {item.name: item for item in fields(cls)}
        for name in options.keys() - known.keys():
            raise InputError(f"There is no option {name!r}. Did you mean {_nearest(name, known)!r}?")
        given = cls(**options)
        if (config := getattr(given, "config", None)) is None:
            return given
        silent = {
            name
            for name, item in known.items()
            if options.get(name) is None or (not item.metadata["form"] and getattr(given, name) == item.default)
        }
        filed = _read_options(config, known)
        try:
            return cls(**options | {name: value for name, value in filed.items() if name in silent})
        except InputError as error:
            raise InputError(f"In {config}: {error}") from None


def _nearest(name: str, names: Iterable[str], cutoff: float = 0) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(names), n=1, cutoff=cutoff)), None)


def _read_options(config: Path, known: dict[str, Field[Any]]) -> dict[str, Any]:
    """Each may go by its name in Python or on the command line. Paths count from the file."""
    from bigcell.config import read_settings

    names = {flag(name)[2:].replace("-", "_"): name for name in known} | {name: name for name in known}
    del names["config"]
    options = {}
    for written, value in read_settings(config, lambda name: _nearest(name, names, 0.8)):
        if written not in names:
            raise InputError(
                f"{config} has the unknown setting {written!r}. Did you mean {_nearest(written, names)!r}?"
            )
        name = names[written]
        form = known[name].metadata["form"]
        if name in options:
            raise InputError(f"{config} gives {flag(name)} twice. Remove one.")
        if form and value is True:
            raise InputError(f"{config} gives no value for {flag(name)}. Give {form}, or remove the line.")
        if form in ("FILE", "DIR") and isinstance(value, str) and not is_url(value):
            value = config.parent / Path(value).expanduser()
        if written == f"no_{name}":
            with suppress(ValueError):  # which checking the value will report
                value = not _switch(value)
        options[name] = value
    return options


@dataclass(frozen=True)
class Settings(Options):
    voxel_size: tuple[float, ...] | None = option(
        _voxel_size, "Z,Y,X", "micrometres per voxel, above 0, such as 2,0.26,0.26; Y,X will do for 2D"
    )
    axes: str | None = option(_axes, "AXES", "the order of the stored axes, out of T, C, Z, Y and X, such as TZYX")
    channel: str | None = option(str, "N", "the channel with the nuclei, by name or by number from 0")
    position: str | None = option(str, "NAME", "the series, well or view to read, or `all` for a result of each")
    diameter: float | None = option(positive, "D", "micrometres across a typical nucleus, above 0; estimated if absent")
    frames: Span | None = option(_span, "A:B", "frames from A up to but not including B, counted from 0")
    roi: tuple[Span, ...] | None = option(
        _roi, "Z0:Z1,Y0:Y1,X0:X1", "the box to segment, in voxels; an end may be left out"
    )
    mask: Any = option(lambda value: value, "FILE", "an image of the frame's shape that is 0 where nothing counts")
    model: Path | None = option(path, "FILE", "a nucleus model from `bigcell train`")
    preset: str | None = option(preset_name, "NAME", "`paper` segments and tracks as Scherr and others published it")
    seed_threshold: float | None = option(
        _share, "S", "between 0 and 1; higher parts touching nuclei, lower keeps faint ones; the model's own if absent"
    )
    flips: bool = option(bool, "", "average the network over four flips: a little better, four times the work", False)
    median: int | None = option(count, "PIXELS", "first apply a median filter this wide to each plane, such as 3")
    background: float | None = option(
        positive, "UM", "first subtract all that is wider than this many micrometres, such as three diameters"
    )
    max_distance: float | None = option(
        positive, "UM", "how far a cell may be from where the flow takes it, in micrometres; estimated if absent"
    )
    hindsight: bool = option(bool, "", "link each frame without looking ahead; reject and mend nothing", True)
    tracker: Path | None = option(path, "FILE", "tracking costs from `bigcell train --tracker`")
    marked: Any = option(
        lambda value: value, "FILE", "with --preset paper, track only the cells that this marks in the first frame"
    )
    corrections: Path | None = option(path, "FILE", "a table of corrections, or a lineage edited in TrackMate")
    block: tuple[int, ...] | None = option(counts(3), "Z,Y,X", "input voxels per block; labels do not depend on it")
    workers: int | None = option(count, "N", "blocks at work at once, 1 or more; one per core if absent")
    memory: int = option(_memory, "SIZE", "memory per worker, 500MB or more; 2GB if absent", 2 * 10**9)
    device: str = option(device_name, "NAME", "auto, cpu, cuda or cuda:N", "auto")
    scratch: Path | None = option(path, "DIR", "a folder for temporary files; inside OUT if absent")
    scheduler: str | None = option(str, "ADDRESS", "a running Dask scheduler whose workers see MOVIE and OUT")
    cluster: Path | None = option(path, "FILE", "start workers as SLURM, PBS, LSF or SGE jobs, as this file says")
    config: Path | None = option(path, "FILE", "a file of options; those on the command line win")


@dataclass(frozen=True)
class TrainingSettings(Options):
    start: Path | None = option(
        lambda value: value if value == "default" else path(value),
        "MODEL",
        "fine-tune this model, or the shipped one with `default`; from scratch if absent",
    )
    method: str | None = option(_method, "NAME", f"{', '.join(METHODS[:-1])} or {METHODS[-1]}; the first if absent")
    preset: str | None = option(preset_name, "NAME", "`paper` trains as Scherr and others published it")
    width: int | None = option(
        _width, "N", "channels of a --method's first layer, up to 128; 64 if absent, and 16 for recurrent"
    )
    steps: int | None = option(count, "N", "the most training steps; 20000 from scratch, 3000 when fine-tuning")
    points: Any = option(
        lambda value: value, "FILE", "learn from these centres (id,t,z,y,x) or a result's; DATA is then their movie"
    )
    sparse: bool = option(bool, "", "with --points, only some of a frame's nuclei are marked", False)
    masks: Path | None = option(path, "DIR", "with --points, full masks of some frames: TIFFs named by frame number")
    diameter: float | None = option(positive, "D", "with --points, micrometres across a nucleus; estimated if absent")
    axes: str | None = option(_axes, "AXES", "with --points, the order of the movie's axes, such as TZYX")
    channel: str | None = option(str, "N", "with --points, the channel with the nuclei")
    position: str | None = option(str, "NAME", "with --points, the series, well or view to read")
    ignore: int | None = option(int, "VALUE", "the value in masks that means not annotated")
    voxel_size: tuple[float, ...] | None = option(_voxel_size, "Z,Y,X", "micrometres, for volumes that state none")
    seed: int = option(_seed, "N", "seeds all randomness, 0 or more", 0)
    device: str = option(device_name, "NAME", "auto, cpu, cuda or cuda:N", "auto")


@dataclass(frozen=True)
class SimulationSettings(Options):
    workload: str = option(str.lower, "NAME", "dense or embryo", "embryo")
    shape: tuple[int, ...] | None = option(counts(4), "T,Z,Y,X", "frames and voxels, such as 8,64,320,320")
    lineage: Path | None = option(path, "TABLE", "render these cells (id,t,z,y,x,parent) instead of random ones")
    frames: Span | None = option(_span, "A:B", "with --lineage, its frames from A up to but not including B")
    seed: int = option(_seed, "N", "seeds all randomness, 0 or more", 0)
    workers: int | None = option(count, "N", "blocks at work at once, 1 or more; one per core if absent")


@dataclass(frozen=True)
class EvaluationSettings(Options):
    within: float = option(positive, "UM", "how far a centre may lie from a true point; 4 if absent", 4.0)
    axes: str | None = option(_axes, "AXES", "the axes of masks that declare none, such as ZYX")
