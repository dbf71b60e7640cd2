"""`preview`: see in seconds whether the settings suit a movie."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from bigcell.atomic import replacing
from bigcell.blocks.grid import Index, corner
from bigcell.errors import BigcellWarning, InputError
from bigcell.movie.sources import open_with
from bigcell.preview.crops import Segmented, estimate_diameter, read_crop, segment_crop
from bigcell.preview.destination import SIGNATURE, choose_destination
from bigcell.preview.picture import View, draw_frames, draw_sweep, options_of, summary_of
from bigcell.preview.scout import Scout
from bigcell.preview.settings import PreviewSettings
from bigcell.progress import say
from bigcell.segmentation import diameter as sizing
from bigcell.segmentation.job import Model
from bigcell.segmentation.source import Source, within

_DIAMETER_FACTORS = (0.7, 1, 1.4)
_SEED_STEPS = (-0.15, 0, 0.15)


def preview(movie: Any, *, progress: bool = True, **options: Any) -> Path:
    """Segment a busy crop of an early, a middle and a late frame as `run` would, and draw them.

    Parameters
    ----------
    movie : path, `Movie`, or NumPy, zarr or Dask array
        See `open_movie`. However large it is, only samples and the crops are read.
    progress : bool
        Whether to print what was understood and found.
    **options
        Those of `segment` that bear on the labels, and ``at=(t, z, y, x)``, ``sweep=True`` or ``output="a.png"``.

    Returns
    -------
    The path of the picture.
    """
    settings = PreviewSettings.of(options)
    source = Source.of(open_with(movie, settings), settings)
    if settings.diameter:
        sizing.check_diameter(settings.diameter, source.movie.voxel_size[2], source.movie.unit)
    frames, voxel = _places(source, settings)
    model = Model.of(settings)
    given = model.fixed_diameter(settings.diameter, source.movie)
    path = choose_destination(source, settings.output, "sweep" if settings.sweep else "preview")
    say("\n".join(source.movie.describe()), progress)

    if settings.sweep:
        frames = sorted(frames, key=lambda t: t != frames[len(frames) // 2])
    views: list[View] = []
    for t in frames:
        scout = Scout(source, t)
        view = _look(scout, voxel, [view.found for view in views if view.found.labels.any()], model, given)
        views.append(view)
        size = f", --diameter {view.found.diameter:.3g}" * bool(view.found.labels.any())
        say(f"frame {t:<6}{summary_of(view.found)} around {view.place}{size}", progress)
        if settings.sweep and view.found.labels.any():
            break
    sizes = [view.found.sizes() for view in views]
    for doubt in sizing.calibration_doubts(sizes, settings.diameter, source.movie.voxel_size[0], source.movie.unit):
        warnings.warn(doubt, BigcellWarning, stacklevel=2)

    title = Path(source.movie.name).name.encode(errors="replace").decode()[:90]
    if settings.sweep:
        grid = _sweep(scout, view)
        for row, column in np.ndindex(len(grid), len(_SEED_STEPS)) if progress else ():
            found = grid[row][column].found
            print(f"row {row + 1}, column {column + 1}: {options_of(found)}  ({summary_of(found)})")
        figure = draw_sweep(grid, f"{title}  {view.place}")
    else:
        figure = draw_frames(views, title)
    with replacing(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the name may be in any script
        figure.savefig(partial, format="png", metadata=SIGNATURE, pil_kwargs={"compress_level": 3})
    return path


def _places(source: Source, settings: PreviewSettings) -> tuple[list[int], Index | None]:
    """The frames to show, and the voxel of the region that the user asked for."""
    length, depth = source.movie.shape[:2]
    chosen = within(settings.frames or (None, None), length, "--frames", "T")
    frames = sorted({chosen.start, (chosen.start + chosen.stop) // 2, chosen.stop - 1})
    at, axes = settings.at or (), "ZYX" if depth > 1 else "YX"
    names = {0: "", 1: "T", len(axes): axes, len(axes) + 1: "T" + axes, 4: "TZYX"}.get(len(at))
    if names is None:
        raise InputError(f"--at has {len(at)} numbers. Give T,Z,Y,X, or Z,Y,X, or the frame T alone.")
    given = dict(zip(names, at, strict=True))
    for name, part in zip("TZYX", (chosen, *source.roi), strict=True):
        if not part.start <= given.get(name, part.start) < part.stop:
            raise InputError(
                f"--at has {name} = {given[name]}. Give {part.start} to {part.stop - 1}: it counts frames and voxels."
            )
    voxel = tuple(given.get(name, 0) - start for name, start in zip("ZYX", corner(source.roi), strict=True))
    return [given["T"]] if "T" in given else frames, voxel if "X" in given else None


def _look(scout: Scout, voxel: Index | None, earlier: list[Segmented], model: Model, given: float | None) -> View:
    """As in a run, a frame starts from the diameter of the one before, and is measured afresh if that is far off."""
    source, t = scout.source, scout.t
    busiest = scout.search(tuple((part.start + part.stop) // 2 for part in found.crop.box) for found in earlier)
    centre = voxel or busiest or tuple(n // 2 for n in source.shape)

    def attempt(diameter: float) -> Segmented:
        return segment_crop(scout, read_crop(source, t, centre, diameter), diameter, model)

    found, diameter = None, given
    if earlier and not given:
        found = attempt(earlier[-1].diameter)
        diameter = sizing.follow(found.diameter, found.sizes())
    if diameter is None and busiest:
        diameter = estimate_diameter(source, t, busiest, model)
    if found is None or diameter not in (None, found.diameter):
        found = attempt(_as_printed(diameter or model.settings.diameter * source.movie.voxel_size[2]))
    return View(found, tuple(np.subtract(voxel, corner(found.crop.box)).tolist()) if voxel else found.busiest_voxel())


def _sweep(scout: Scout, view: View) -> list[list[View]]:
    found, pixel = view.found, scout.source.movie.voxel_size[2]
    seeds = [_as_printed(np.clip(found.model.settings.thresholds.seed + step, 0.02, 0.98)) for step in _SEED_STEPS]
    diameters = [_as_printed(found.diameter * factor) for factor in _DIAMETER_FACTORS]
    allowed = [d for d in diameters if sizing.SMALLEST <= d / pixel <= sizing.LARGEST]
    rows = [segment_crop(scout, found.crop, diameter, found.model) for diameter in allowed]
    return [[View(row.with_seed_threshold(seed), view.voxel) for seed in seeds] for row in rows]


def _as_printed(value: float) -> float:
    """So that the options shown give again what was drawn."""
    return float(f"{value:.3g}")
