"""Segments a crop in memory, with the steps that a run takes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import Box, Index, corner, whole
from bigcell.methods.distance import UNIT, Maps
from bigcell.preview.scout import Scout
from bigcell.segmentation import diameter as sizing
from bigcell.segmentation.job import Model
from bigcell.segmentation.nodes import START, STOP, VOLUME, Nodes, empty_table
from bigcell.segmentation.outline import draw_outlines, model_window
from bigcell.segmentation.predict import load_predictor
from bigcell.segmentation.probe import probe_volume
from bigcell.segmentation.refine import label_volume
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.source import Source
from bigcell.segmentation.survey import bin_voxels

_EXTENT = np.array([7, 10, 10])  # of a crop, in diameters
_LEAST_PLANES = 16
_MOST_VOXELS, _PROBED_VOXELS = 2**25, 2**24


@dataclass(frozen=True)
class Crop:
    source: Source
    t: int
    box: Box  # from the corner of the source's region
    voxels: NDArray[Any]


@dataclass(frozen=True)
class Segmented:
    crop: Crop
    diameter: float
    model: Model
    grid: ModelGrid
    maps: Maps
    labels: Nodes  # on the model's grid

    def with_seed_threshold(self, seed: float) -> "Segmented":
        thresholds = replace(self.model.settings.thresholds, seed=seed)
        model = replace(self.model, settings=replace(self.model.settings, thresholds=thresholds))
        return replace(self, model=model, labels=label_volume(self.maps, thresholds))

    def sizes(self) -> sizing.Sizes:
        cells = empty_table(int(self.labels.max()) + 1)
        cells[:, VOLUME] = np.bincount(self.labels.ravel())
        for cell, box in zip(cells[1:], ndimage.find_objects(self.labels), strict=True):
            cell[START], cell[STOP] = corner(box), [part.stop for part in box]
        return sizing.measure(cells, self.grid, self.crop.source.movie.voxel_size, self.model.settings.size_correction)

    def busiest_voxel(self) -> Index:
        """Of the crop: the core of a nucleus near its middle, in a plane that cuts many."""
        if not self.labels.any():
            return tuple(n // 2 for n in self.crop.voxels.shape)
        cell = self.maps[0].clip(0) * (self.labels > 0)
        z, y, x = (np.hanning(n + 2)[1:-1] ** 0.25 for n in cell.shape)
        plane = int((cell.sum(axis=(1, 2)) * z).argmax())
        row, column = np.unravel_index((cell[plane] * np.outer(y, x)).argmax(), cell.shape[1:])
        voxel = ((np.array([plane, row, column]) + 0.5) * self.grid.step).astype(int)
        return tuple(np.minimum(voxel, np.subtract(self.crop.voxels.shape, 1)).tolist())

    def section(self, axis: int, index: int) -> tuple[NDArray[Any], NDArray[np.uint32], NDArray[np.float64]]:
        """The image and the labels across `axis` at an index of the crop, and both maps on the model's grid."""
        box = _across(whole(self.crop.voxels.shape), axis, index)
        window, threshold = model_window(self.grid, box), self.model.settings.thresholds.mask
        coarse, cell = (np.ascontiguousarray(values[window]) for values in (self.labels, self.maps[0]))
        labels = draw_outlines(coarse, cell, self.grid, box, threshold)
        if self.crop.source.mask:
            labels *= self.crop.source.allowed(self.crop.t, _across(self.crop.box, axis, index))
        nearest = round(float(self.grid.model_coordinates(axis, np.array(index))))
        maps = np.moveaxis(self.maps, axis + 1, 0)[nearest] / UNIT
        return self.crop.voxels[box].squeeze(axis), labels.squeeze(axis), maps


def segment_crop(scout: Scout, crop: Crop, diameter: float, model: Model) -> Segmented:
    source = crop.source
    grid = ModelGrid.fit(source.shape, source.movie.voxel_size, diameter, model.settings)
    grid = replace(grid, input_shape=crop.voxels.shape)
    levels = scout.levels(crop.voxels, grid.bins, model.method.published)
    maps = load_predictor(model).predict_volume(grid, bin_voxels(crop.voxels, grid.bins), levels)
    return Segmented(crop, diameter, model, grid, maps, label_volume(maps, model.settings.thresholds))


def read_crop(source: Source, t: int, centre: Index, diameter: float) -> Crop:
    """Room for ten nuclei side by side."""
    lengths = _EXTENT * diameter / np.array(source.movie.voxel_size)
    lengths[0] = max(lengths[0], _LEAST_PLANES)
    return _read(source, t, centre, lengths, _MOST_VOXELS)


def estimate_diameter(source: Source, t: int, centre: Index, model: Model) -> float | None:
    """The run's estimate, from the surroundings of `centre` instead of the whole frame."""
    voxel_size = source.movie.voxel_size
    proportions = np.array([0.4, 1, 1]) / voxel_size
    lengths = proportions * np.cbrt(_PROBED_VOXELS / proportions.prod())
    lengths[1:] = np.sqrt(_PROBED_VOXELS / min(lengths[0], source.shape[0]))
    return probe_volume(_read(source, t, centre, lengths, _PROBED_VOXELS).voxels, voxel_size, model)


def _read(source: Source, t: int, centre: Index, lengths: NDArray[np.float64], most: int) -> Crop:
    lengths = np.minimum(lengths, source.shape)
    excess = max(math.prod(lengths) / most, 1)
    lengths = np.ceil(lengths / excess ** (1 / 3 if lengths[0] > 1 else 1 / 2)).astype(int)
    first = (np.array(centre) - lengths // 2).clip(0, source.shape - lengths)
    box = tuple(map(slice, first.tolist(), (first + lengths).tolist()))
    return Crop(source, t, box, source.read(t, box))


def _across(box: Box, axis: int, index: int) -> Box:
    start = box[axis].start + index
    return (*box[:axis], slice(start, start + 1), *box[axis + 1 :])
