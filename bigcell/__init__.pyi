from .errors import BigcellError, BigcellWarning, InputError
from .exports.command import export
from .movie.movie import Movie
from .movie.sources import open_movie
from .pipeline.commands import run, segment, track
from .pipeline.info import info
from .pipeline.status import status
from .pipeline.tools import demo, evaluate, simulate, train
from .preview.command import preview
from .segmentation.watershed import watershed
from .store.result import Result, open_result
from .version import __version__
from .viewer.command import view

__all__ = [
    "BigcellError",
    "BigcellWarning",
    "InputError",
    "Movie",
    "Result",
    "__version__",
    "demo",
    "evaluate",
    "export",
    "info",
    "open_movie",
    "open_result",
    "preview",
    "run",
    "segment",
    "simulate",
    "status",
    "track",
    "train",
    "view",
    "watershed",
]
