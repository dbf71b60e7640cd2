"""What was asked for, checked."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigcell.errors import InputError
from bigcell.movie.movie import Movie
from bigcell.segmentation.diameter import check_diameter
from bigcell.segmentation.foreign import check_labels
from bigcell.segmentation.job import Model
from bigcell.segmentation.source import Source, within
from bigcell.settings import Settings
from bigcell.version import __version__


@dataclass(frozen=True)
class Plan:
    """Making one raises whatever is wrong with the request, and writes nothing."""

    source: Source
    frames: range
    model: Model | None  # None if the movie holds labels already
    settings: Settings

    @classmethod
    def of(cls, movie: Movie, settings: Settings, labelled: bool = False) -> "Plan":
        chosen = within(settings.frames or (None, None), movie.shape[0], "--frames", "T")
        frames = range(chosen.start, chosen.stop)
        if settings.diameter:
            check_diameter(settings.diameter, movie.voxel_size[2], movie.unit)
        if settings.scratch and not _can_write(settings.scratch):
            raise InputError(f"--scratch {settings.scratch} cannot be written to. Give another folder.")
        if labelled:
            check_labels(movie, frames[0])
        return cls(Source.of(movie, settings), frames, None if labelled else Model.of(settings), settings)

    @property
    def diameter(self) -> float | None:
        """That of all frames, unless it is to be estimated."""
        given = self.settings.diameter
        return self.model.fixed_diameter(given, self.source.movie) if self.model else given

    @property
    def remembers(self) -> bool:
        """Whether each frame's labels depend on all frames before."""
        return self.model is not None and self.model.settings.remembers

    def depends_on(self) -> dict[str, Any]:
        """What every frame's labels depend on. Each frame's record says which voxels it was made from."""
        source, movie = self.source, self.source.movie
        return {
            "version": __version__,
            "frame_shape": movie.shape[1:],
            "dtype": movie.dtype.name,
            "channel_count": len(movie.channels),
            **{name: getattr(movie, name) for name in ("channel", "position", "voxel_size", "calibrated")},
            "axes": movie.axes.replace("T", ""),  # a movie's first file has none
            "roi": [[part.start, part.stop] for part in source.roi],
            "mask": source.mask and source.mask.stamp(),
            "model": self.model and self.model.digest,
            **({"method": self.model.settings.method} if self.model else {}),
            **({"first_frame": self.frames.start} if self.remembers else {}),
            **{
                name: getattr(self.settings, name)
                for name in ("diameter", "seed_threshold", "flips", "median", "background")
            },
        }


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def _can_write(folder: Path) -> bool:
    existing = nearest_existing(folder)
    return existing.is_dir() and os.access(existing, os.W_OK)
