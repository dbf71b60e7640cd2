"""The commands and their options. Options come from the settings classes, which check their values."""

import argparse
from dataclasses import dataclass, fields

from bigcell.exports.settings import ExportSettings
from bigcell.preview.settings import PreviewSettings
from bigcell.settings import EvaluationSettings, Options, Settings, SimulationSettings, TrainingSettings, flag
from bigcell.store.settings import SelectionSettings
from bigcell.version import __version__

_MOVIE = (
    "OME-Zarr, N5, TIFF, a folder or quoted pattern of TIFFs, BigDataViewer XML, Imaris, HDF5, ND2, CZI or LIF; "
    "a path, s3:// or https://"
)
_OUT = "the result folder: new, empty, or an earlier result of the same input"
_READING = ("voxel_size", "axes", "channel", "position", "frames")
_SEGMENTING = (
    "diameter",
    "roi",
    "mask",
    "model",
    "preset",
    "seed_threshold",
    "flips",
    "median",
    "background",
    "device",
)
_TRACKING = ("max_distance", "hindsight", "tracker", "preset", "marked", "corrections")
_RUNNING = ("block", "workers", "memory", "scratch", "scheduler", "cluster", "config")


@dataclass(frozen=True)
class Command:
    summary: str
    arguments: dict[str, str]
    settings: type[Options] = Options
    options: tuple[str, ...] | None = None  # all of the settings, unless named


def _added_by(settings: type[Settings]) -> list[str]:
    return [item.name for item in fields(settings)[len(fields(Settings)) :]]


COMMANDS = {
    "run": Command(
        "segment, track and report; the same command again resumes", {"MOVIE": _MOVIE, "OUT": _OUT}, Settings
    ),
    "segment": Command(
        "labels and the cell table only",
        {"MOVIE": _MOVIE, "OUT": _OUT},
        Settings,
        _READING + _SEGMENTING + _RUNNING,
    ),
    "track": Command(
        "link cells that were found before",
        {
            "INPUT": "a result folder, a label movie, or a table with id,t,z,y,x and optionally radius",
            "OUT": _OUT,
        },
        Settings,
        _READING + _TRACKING + _RUNNING,
    ),
    "info": Command(
        "what a movie is, and the time, memory and disk that a run would need", {"MOVIE": _MOVIE}, Settings
    ),
    "preview": Command(
        "crops of a movie, segmented, as a picture, in seconds",
        {"MOVIE": _MOVIE},
        PreviewSettings,
        (*_READING, *_SEGMENTING, "config", *_added_by(PreviewSettings)),
    ),
    "status": Command("what is done, what is left, and what failed", {"OUT": "a result folder"}),
    "view": Command("open a result in napari", {"OUT": "a result folder"}, SelectionSettings),
    "export": Command(
        "write a result in another program's format",
        {"OUT": "a result folder", "DEST": "the new file or folder"},
        ExportSettings,
    ),
    "train": Command(
        "train or fine-tune a model on your own annotations",
        {
            "DATA": "a folder with images/ and masks/; with --points, a movie; with --tracker, a lineage table",
            "MODEL": "the file to write",
        },
        TrainingSettings,
    ),
    "evaluate": Command(
        "score a result against the truth",
        {
            "RESULT": "a result folder, masks or a table",
            "TRUTH": "masks, a simulation, a Cell Tracking Challenge folder, or a table of points",
        },
        EvaluationSettings,
    ),
    "simulate": Command("make a movie with its truth", {"DEST": "a new folder"}, SimulationSettings),
    "demo": Command("simulate a small embryo, run on it, and score the result", {"OUT": "a new folder"}),
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bigcell",
        description="Instance labels and a lineage tree from 3D+t movies of fluorescent nuclei.",
    )
    parser.add_argument("--version", action="version", version=f"bigcell {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        sub = commands.add_parser(name, help=command.summary, description=command.summary, allow_abbrev=False)
        for argument, meaning in command.arguments.items():
            sub.add_argument(argument, help=meaning)
        for item in fields(command.settings):
            if command.options is None or item.name in command.options:
                form, meaning = item.metadata["form"], item.metadata["meaning"]
                if form:
                    sub.add_argument(flag(item.name), dest=item.name, metavar=form, help=meaning)
                else:
                    action = "store_false" if item.default else "store_true"
                    sub.add_argument(flag(item.name), dest=item.name, action=action, help=meaning)
        if name not in ("info", "status"):
            sub.add_argument("--quiet", dest="progress", action="store_false", help="show no progress")
    commands.choices["train"].add_argument("--tracker", action="store_true", help="fit tracking costs instead")
    commands.choices["evaluate"].add_argument("--json", action="store_true", help="print the scores as JSON")
    return parser
