"""Samples from a movie and a table of centres. However large the movie is, a bounded number of clips is read."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bigcell.blocks.grid import BlockGrid, Box, box_shape, corner, fit_block
from bigcell.errors import InputError
from bigcell.methods.method import Floats, Labels
from bigcell.models.settings import ModelSettings
from bigcell.movie.movie import Movie
from bigcell.movie.points import read_points
from bigcell.movie.sources import open_with
from bigcell.progress import progress_bar, say
from bigcell.segmentation.diameter import check_diameter
from bigcell.segmentation.job import Model
from bigcell.segmentation.probe import probe_volume
from bigcell.segmentation.scale import ModelGrid
from bigcell.settings import Settings, TrainingSettings
from bigcell.store.folder import Folder
from bigcell.store.geometry import Geometry
from bigcell.store.result import Result
from bigcell.training.dataset import read_labels, tiffs_in
from bigcell.training.growing import grow_labels
from bigcell.training.samples import UNKNOWN, Sample, labels_on, sample_of, scale_image

_MOST_VOXELS, _TILE_VOXELS, _WIDEST = 2**26, 2**19, 256  # of the model's grid
_LONGEST_CLIP, _FEWEST_CLIPS = 8, 4
_MOST_OUTSIDE = 0.1
_MASK_WEIGHT = 4

Drafter = Callable[[Floats], Labels]  # the labels that the model gives so far
Clip = tuple[range, Box]


@dataclass(frozen=True)
class MarkedMovie:
    movie: Movie
    centres: dict[int, NDArray[np.float64]]  # by frame, in voxels
    masks: dict[int, Movie]
    diameter: float  # in the movie's units
    settings: TrainingSettings

    @classmethod
    def of(cls, source: Any, settings: TrainingSettings, progress: bool) -> Self:
        """Raises whatever is wrong with the input."""
        movie = open_with(source, Settings(settings.voxel_size, settings.axes, settings.channel, settings.position))
        say("\n".join(movie.describe()), progress)
        points = _read_centres(settings.points)
        centres = _in_voxels(points, movie)
        masks = _find_masks(settings.masks, movie) if settings.masks else {}
        radii = points["radius"][points["radius"] > 0]
        diameter = settings.diameter or (2 * float(radii.median()) if len(radii) else _estimate(movie, centres))
        check_diameter(diameter, movie.voxel_size[2], movie.unit)
        say(
            f"points      {len(points)} in {len(centres)} frames, of nuclei {diameter:.3g} {movie.unit} across",
            progress,
        )
        return cls(movie, centres, masks, diameter, settings)

    def samples(self, model: ModelSettings, drafter: Drafter | None, progress: bool) -> list[Sample]:
        """The annotated frames of each clip. For a recurrent network, the others are among their `sequence`."""
        clips, samples = self._clips(model), []
        with progress_bar("prepare", len(clips), "clip", progress) as bar:
            for frames, box in clips:
                wanted = [t for t in frames if model.remembers or t in self.centres or t in self.masks]
                sequence = [self._sample(t, box, model, drafter) for t in wanted]
                for sample in sequence:
                    sample.sequence = sequence
                samples += [sample for sample in sequence if (sample.labels != UNKNOWN).any()]
                bar.update()
        return samples

    def _clips(self, model: ModelSettings) -> list[Clip]:
        """Runs of frames in one tile, drawn at random from those with annotations. Those with masks come first."""
        count, shape = self.movie.shape[0], self.movie.shape[1:]
        grid = ModelGrid.fit(shape, self.movie.voxel_size, self.diameter, model)
        block = np.ceil(np.multiply(fit_block(grid.shape, (1, 1, 1), _TILE_VOXELS, _WIDEST), grid.step)).astype(int)
        length = math.ceil(count / math.ceil(count / _LONGEST_CLIP))
        narrowest = 4 * self.diameter / self.movie.voxel_size[2]
        while True:
            tiles = BlockGrid(shape, tuple(np.minimum(block, shape).tolist()))
            found = {(t // length, index) for t in self.masks for index in tiles.indices()}
            for t, centres in self.centres.items():
                indices = np.unique(centres.clip(0, np.subtract(shape, 1)).astype(int) // tiles.block, axis=0)
                found |= {(t // length, tuple(index)) for index in indices.tolist()}
            # One clip is held out, so a small movie is cut into several.
            if len(found) >= _FEWEST_CLIPS or block[1:].max() < (2 if len(found) > 1 else 1) * narrowest:
                break
            block[1 + block[1:].argmax()] = -(-block[1:].max() // 2)
        ordered = sorted(found)
        shuffled = [ordered[i] for i in np.random.default_rng(self.settings.seed).permutation(len(ordered))]
        shuffled.sort(key=lambda clip: clip[0] not in {t // length for t in self.masks})
        most = max(int(_MOST_VOXELS / length / np.prod(np.divide(tiles.block, grid.step))), _FEWEST_CLIPS)
        return [(range(count)[run * length :][:length], tiles.box(index)) for run, index in sorted(shuffled[:most])]

    def _sample(self, t: int, box: Box, model: ModelSettings, drafter: Drafter | None) -> Sample:
        size = self.movie.voxel_size
        grid = ModelGrid.fit(self.movie.shape[1:], size, self.diameter, model)
        grid = replace(grid, input_shape=box_shape(box))
        image = scale_image(self.movie.read(t, box), grid, model)
        if t in self.masks:
            labels = labels_on(grid, read_labels(self.masks[t], self.settings.ignore, box))
        elif t in self.centres:
            centres = (self.centres[t] - corner(box) + 0.5) / grid.step - 0.5
            pixels = self.diameter / size[2] / grid.step[2]
            near = ((centres > -pixels) & (centres < np.add(grid.shape, pixels))).all(axis=1)
            labels = grow_labels(
                image, centres[near], grid.z_step, pixels, self.settings.sparse, drafter and drafter(image)
            )
        else:
            labels = np.full(grid.shape, UNKNOWN, np.int32)
        sample = sample_of(f"frame {t} at {corner(box)}", image, labels, grid.z_step, model)
        sample.emphasis = _MASK_WEIGHT if t in self.masks else 1
        return sample


def _read_centres(source: Any) -> pd.DataFrame:
    """Of a result, only the cells that were not rejected."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser().resolve()
        folder = Folder(path.parent if path.name == Folder(path).cells_path.name else path)
        source = Result(folder.path) if folder.read_run() else source
    if isinstance(source, Result):
        source = source.cells[~source.cells["rejected"]]
    points = read_points(source)
    if points.empty:
        raise InputError("--points has no rows. Give a row for each nucleus.")
    return points


def _in_voxels(points: pd.DataFrame, movie: Movie) -> dict[int, NDArray[np.float64]]:
    """Positions include the movie's origin, unless they lie in the movie only without it."""
    times, positions = points["t"].to_numpy(), points[list("zyx")].to_numpy()
    if times.max() >= movie.shape[0]:
        raise InputError(
            f"--points has the frame {times.max()}, but {movie.name} has 0 to {movie.shape[0] - 1}. Count from 0."
        )
    geometry, shape = Geometry(np.array(movie.voxel_size), np.array(movie.origins), None), np.array(movie.shape[1:])
    for voxels in (geometry.to_voxels(times, positions), positions / movie.voxel_size):
        voxels[:, 0] *= shape[0] > 1
        outside = ((voxels < -2) | (voxels > shape + 1)).any(axis=1)
        if outside.mean() <= _MOST_OUTSIDE:
            return {int(t): voxels[rows] for t, rows in points.groupby("t").indices.items()}
    extent = " x ".join(f"{length:.4g}" for length in shape * movie.voxel_size)
    raise InputError(
        f"{outside.sum()} of the {len(points)} points lie outside {movie.name}, which is {extent} {movie.unit} in z, y "
        f"and x. Give positions in {movie.unit}, and check --voxel-size."
    )


def _find_masks(folder: Path, movie: Movie) -> dict[int, Movie]:
    remedy = "--masks holds a TIFF for each annotated frame, whose name ends in the frame's number, such as t012.tif."
    masks: dict[int, Movie] = {}
    for path in tiffs_in(folder, remedy).values():
        numbers = re.findall(r"\d+", path.stem)
        if not numbers or int(numbers[-1]) >= movie.shape[0] or int(numbers[-1]) in masks:
            raise InputError(f"{path} names no frame of its own from 0 to {movie.shape[0] - 1}. {remedy}")
        mask = open_with(path, Settings(axes="ZYX" if movie.shape[1] > 1 else "YX"), needs_z_step=False)
        if mask.shape[1:] != movie.shape[1:]:
            raise InputError(f"{path} has the shape {mask.shape[1:]}, but a frame has {movie.shape[1:]}. {remedy}")
        masks[int(numbers[-1])] = mask
    return masks


def _estimate(movie: Movie, centres: dict[int, NDArray[np.float64]]) -> float:
    """With the shipped model, around a marked nucleus. The spacing of the centres has to allow it."""
    t = max(centres, key=lambda t: len(centres[t]))
    shape, positions = np.array(movie.shape[1:]), centres[t] * movie.voxel_size
    lengths = np.minimum(shape, (64, 512, 512))
    middle = centres[t][np.linalg.norm(positions - np.median(positions, axis=0), axis=1).argmin()]
    first = (middle - lengths / 2).astype(int).clip(0, shape - lengths)
    voxels = movie.read(t, tuple(map(slice, first.tolist(), (first + lengths).tolist())))
    diameter = probe_volume(voxels, movie.voxel_size, Model.of(Settings(device="cpu")))
    if not diameter or diameter > 1.5 * np.median(KDTree(positions).query(positions, k=2)[0][:, 1]):
        raise InputError(f"The size of the nuclei in {movie.name} cannot be told. Give --diameter.")
    return diameter
