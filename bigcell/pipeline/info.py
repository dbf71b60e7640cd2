"""`info`: what a movie is, and roughly what a run on it would take."""

import math
from dataclasses import dataclass
from typing import Any

from dask.utils import format_bytes, format_time

from bigcell.movie.movie import Movie
from bigcell.movie.sources import open_with
from bigcell.pipeline.forecast import Forecast, forecast
from bigcell.pipeline.plan import Plan
from bigcell.settings import Settings


@dataclass(frozen=True)
class Info(Forecast):
    movie: Movie

    def __str__(self) -> str:
        lines = [
            *self.movie.describe(),
            f"size        {format_bytes(math.prod(self.movie.shape) * self.movie.dtype.itemsize)} uncompressed",
            f"cells       about {float(f'{self.cells:.2g}'):,.0f} a frame",
            f"time        about {format_time(self.seconds)} on {self.workers} workers of this machine",
            f"memory      about {format_bytes(self.memory)}",
            f"disk        about {format_bytes(self.disk)} for the result, and {format_bytes(self.scratch)} of scratch",
        ]
        if not self.cells:
            lines.append("note        no nuclei were in the crops tried, so these are the needs of an empty movie")
        return "\n".join(lines)


def info(movie: Any, **options: Any) -> Info:
    """Open `movie` as `run` would, and segment a few small crops of it to see what the whole would take."""
    settings = Settings.of(options)
    plan = Plan.of(open_with(movie, settings), settings)
    return Info(**vars(forecast(plan)), movie=plan.source.movie)
