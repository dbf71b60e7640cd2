"""`simulate`, `train`, `evaluate` and `demo`. Each imports what it needs, so that none slows the others' start."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from bigcell.errors import InputError
from bigcell.progress import say
from bigcell.settings import EvaluationSettings, PathLike, Settings, SimulationSettings, TrainingSettings, flag, path

_DEMO = SimulationSettings(workload="embryo", shape=(6, 48, 256, 256))


def simulate(dest: PathLike, *, progress: bool = True, **options: Any) -> Path:
    """Write movie.ome.zarr, labels.ome.zarr and truth.csv into the new folder `dest`. Returns the movie's path.

    Options are those of the command, such as ``workload="dense"``, ``shape=(4, 64, 256, 256)`` or ``seed=1``.
    """
    from bigcell.simulation.movie import MOVIE, write_simulation

    write_simulation(path(dest), SimulationSettings.of(options), progress)
    return path(dest) / MOVIE


def train(data: Any, model: PathLike, *, tracker: bool = False, progress: bool = True, **options: Any) -> Path:
    """Train a nucleus model on `data`/images and `data`/masks, and write it to the new file `model`.

    With ``points``, a table of centres, `data` is the movie that they mark.
    With `tracker`, fit tracking costs instead: `data` is then a table of points with a column parent.
    Options are those of the command; its ``--from`` is ``start`` here.
    """
    settings, dest = TrainingSettings.of(options), path(model)
    if dest.exists():
        raise InputError(f"{dest} exists already. Give a new file name for the model, or delete it first.")
    if tracker:
        from bigcell.movie.points import read_points
        from bigcell.tracking.model import SHIPPED_MODEL
        from bigcell.training.tracker import train_tracker

        for item in fields(settings):
            if item.name not in ("start", "seed", "device") and getattr(settings, item.name) is not item.default:
                raise InputError(f"--tracker takes only --from and --seed. Leave out {flag(item.name)}.")
        lineage = read_points(data, with_parents=True)
        dest.parent.mkdir(parents=True, exist_ok=True)
        say(f"Fitting tracking costs to {len(lineage)} cells; this takes some minutes", progress)
        start = settings.start if isinstance(settings.start, Path) else SHIPPED_MODEL
        train_tracker([lineage], dest, start=start, seed=settings.seed)
    else:
        from bigcell.training.nuclei import train_nuclei

        train_nuclei(data, dest, settings, progress)
    return dest


def evaluate(result: Any, truth: Any, *, progress: bool = True, **options: Any) -> dict[str, float]:
    """The scores, by name, that this truth allows.

    Either side is a result, a simulation, a Cell Tracking Challenge folder, a label movie or a table of points.
    """
    from bigcell.evaluation.annotations import read_annotation

    settings = EvaluationSettings.of(options)
    found, true = (read_annotation(side, settings.axes) for side in (result, truth))
    from bigcell.evaluation.compare import compare

    return compare(found, true, settings.within, progress)


def demo(out: PathLike, *, progress: bool = True) -> dict[str, float]:
    """Simulate a small embryo in `out`/demo, run on it with `out` as the result folder, and return the scores."""
    from bigcell.pipeline.commands import run
    from bigcell.pipeline.ledger import Ledger
    from bigcell.simulation.movie import MOVIE, write_simulation
    from bigcell.store.folder import Folder, remove

    folder = Folder(out)
    simulation = folder.path / "demo"
    source = {"name": str(simulation / MOVIE), "fingerprint": None}
    Ledger(folder, Settings()).check_same_source(source)
    with folder.claimed():
        Ledger(folder, Settings()).start_over(source, None)
        remove(simulation)
        write_simulation(simulation, _DEMO, progress)
    return evaluate(run(simulation / MOVIE, out, progress=progress), simulation, progress=False)
