"""Estimates the diameter of nuclei, by segmenting a busy crop at many scales.

At the right scale the network finds many nuclei of the size that it expects, is sure of them, and accounts
for most of the light. At a wrong one it finds doubtful pieces of chromatin, or a few clumps.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import Box, Index, relative, whole
from bigcell.blocks.resources import cores
from bigcell.methods.distance import UNIT
from bigcell.models.devices import side_by_side
from bigcell.models.settings import ModelSettings
from bigcell.movie.sources import open_movie
from bigcell.segmentation.job import Model
from bigcell.segmentation.predict import load_predictor
from bigcell.segmentation.predictor import Predictor
from bigcell.segmentation.refine import label_volume
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.sizes import label_sizes, section_diameters, typical
from bigcell.segmentation.source import Source
from bigcell.segmentation.survey import describe_tiles, survey_volume
from bigcell.segmentation.thumbnail import ThumbnailGrid

_TRIALS = 5 * np.sqrt(2) ** np.arange(13)  # pixels across
_FINEST = 4.5  # pixels; anything smaller cannot be told from stray photons
_LEAST_MERIT = 0.1
_CROP_VOXELS = 2**24
# Of each trial, in model voxels.
_VOLUME, _PLANE = (16, 96, 96), (1, 288, 288)


@dataclass(frozen=True)
class Trial:
    diameter: float  # as measured
    merit: float


def probe_diameter(source: Source, t: int, thumbnail: NDArray[np.uint8], step: Index, model: Model) -> float | None:
    """In the movie's units, or None if there are no nuclei at any scale."""
    if not thumbnail.any():
        return None
    voxel_size = np.array(source.movie.voxel_size)
    proportions = np.array([0.4, 1, 1]) / voxel_size
    size = proportions * np.cbrt(_CROP_VOXELS / proportions.prod())
    size[0] = min(size[0], source.shape[0])
    size[1:] = np.sqrt(_CROP_VOXELS / size[0])
    crop = _busiest(thumbnail, step, size, whole(source.shape))
    voxels, predictor = source.read(t, crop), load_predictor(model)
    assert isinstance(predictor, Predictor)

    def attempt(diameter: float) -> Trial | None:
        grid = ModelGrid.fit(source.shape, source.movie.voxel_size, diameter, model.settings)
        size = np.multiply(_PLANE if source.shape[0] == 1 else _VOLUME, grid.step)
        box = _busiest(thumbnail, step, size, crop)
        part = voxels[relative(box, crop)]
        return _try_scale(part, source.movie.voxel_size, diameter, predictor, model.settings)

    widest = min(voxels.shape[1:])
    # Nothing else can start before the diameter is known.
    with side_by_side(min(cores(), 4)) as pool:
        trials = list(filter(None, pool.map(attempt, _TRIALS[widest >= 2 * _TRIALS] * voxel_size[2])))
    trials = [trial for trial in trials if trial.merit > _LEAST_MERIT and trial.diameter > _FINEST * voxel_size[2]]
    if not trials:
        return None
    best = max(trials, key=lambda trial: trial.merit)
    # Measured once more at its own scale, the diameter no longer depends on which scales were tried.
    again = attempt(best.diameter)
    return (again if again and again.merit > best.merit / 2 else best).diameter


def probe_volume(voxels: NDArray[Any], voxel_size: tuple[float, ...], model: Model) -> float | None:
    """`probe_diameter` for voxels in memory."""
    binned, levels = survey_volume(voxels, (1, 1, 1))
    grid = ThumbnailGrid.fit(ModelGrid(voxels.shape, (1.0, 1.0, 1.0)), voxel_size)
    thumbnail = grid.assemble([grid.pool(describe_tiles(binned)[0], (0, 0, 0))], levels)
    in_memory = Source(open_movie(voxels, axes="ZYX", voxel_size=voxel_size), whole(voxels.shape))
    return probe_diameter(in_memory, 0, thumbnail, grid.step, replace(model, flips=False))


def _busiest(thumbnail: NDArray[np.uint8], step: Index, size: NDArray[np.float64], within: Box) -> Box:
    """The box of about this size, inside another, that holds the most light."""
    start, stop = np.array([[part.start, part.stop] for part in within]).T
    lengths = np.minimum(np.ceil(size).astype(int), stop - start)
    skip = np.maximum(lengths // step // 8, 1)
    region = thumbnail[tuple(map(slice, start // step, -(-stop // step), skip))]
    light = np.minimum(region, 128).astype(np.float32) ** 2
    full, half = (
        ndimage.uniform_filter(light, np.maximum(lengths // (part * skip * step), 1), mode="constant")
        for part in (1, 2)
    )
    best = (full + 0.1 * half).argmax()  # the second term keeps the light in the middle of the box
    centre = (start // step + np.array(np.unravel_index(best, light.shape)) * skip + 0.5) * step
    first = (centre - lengths / 2).astype(int).clip(start, stop - lengths)
    return tuple(map(slice, first.tolist(), (first + lengths).tolist()))


def _try_scale(
    voxels: NDArray[Any],
    voxel_size: tuple[float, ...],
    diameter: float,
    predictor: Predictor,
    model: ModelSettings,
) -> Trial | None:
    grid = ModelGrid.fit(voxels.shape, voxel_size, diameter, model)
    binned, levels = survey_volume(voxels, grid.bins)
    maps = predictor.predict_volume(grid, binned, levels)
    labels = label_volume(maps, model.thresholds)
    if not labels.any():
        return None
    volumes, planes = label_sizes(labels)
    diameters = section_diameters(volumes, planes) * grid.step[2] * voxel_size[2] * model.size_correction
    measured = typical(diameters, diameters)
    image = grid.resample_volume(binned, levels)
    light = (image.clip(0, 2) - np.quantile(image, 0.2).clip(0)).clip(0) ** 2
    usual = np.r_[False, np.abs(np.log(diameters / measured)) < 0.45]
    peaks = np.zeros(len(usual), np.int16)
    np.maximum.at(peaks, labels.ravel(), maps[0].ravel())
    certainty = np.average(peaks[1:], weights=diameters) / UNIT
    explained = light[usual[labels]].sum() / max(float(light.sum()), 1e-9)
    expected = np.exp(-1.5 * np.log(measured / diameter) ** 2)
    return Trial(measured, certainty**4 * np.sqrt(explained) * expected * min(int(usual.sum()), 30) ** 0.25)
