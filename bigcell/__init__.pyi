from .errors import BigcellError, BigcellWarning, InputError
from .movie.movie import Movie
from .movie.sources import open_movie
from .pipeline.commands import run, segment, track
from .pipeline.info import info
from .pipeline.tools import demo, evaluate, simulate, train
from .segmentation.watershed import watershed
from .store.result import Result, open_result
from .version import __version__

__all__ = [
    "BigcellError",
    "BigcellWarning",
    "InputError",
    "Movie",
    "Result",
    "__version__",
    "demo",
    "evaluate",
    "info",
    "open_movie",
    "open_result",
    "run",
    "segment",
    "simulate",
    "track",
    "train",
    "watershed",
]
