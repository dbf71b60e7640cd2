"""The recurrent network, trained from centres alone and scored on new simulated sequences.

    .venv/bin/python benchmarks/recurrent.py

On very noisy sequences it is set against itself with the memory cleared at each frame, and against the same
network trained without memory. Each gets the marker threshold that suits it best on a third sequence.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

from measure import show

import bigcell
from bigcell.models.files import load_network, read_settings, save_model
from bigcell.simulation.workloads import WORKLOADS
from bigcell.training import nuclei

DENSE = WORKLOADS["dense"]
# A nucleus is brighter than the background by half the standard deviation of a voxel's noise.
NOISY = replace(DENSE, specimen=replace(DENSE.specimen, speed=0.05), optics=replace(DENSE.optics, photons=1.1))
_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
DIM = replace(NOISY, optics=replace(NOISY.optics, photons=4))
TRAINING, TEST = (16, 24, 128, 128), (20, 20, 80, 80)


def simulate(folder: Path, workload: str, shape: tuple[int, ...], seed: int) -> Path:
    with mock.patch.dict(WORKLOADS, noisy=NOISY, dim=DIM):
        return bigcell.simulate(
            folder / f"{workload}-{seed}", workload=workload, shape=shape, seed=seed, progress=False
        )


def scores(model: Path, movie: Path, **options: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        result = bigcell.segment(movie, out, model=model, progress=False, **options)
        return bigcell.evaluate(result, movie.parent, progress=False)


def cleared(model: Path) -> Path:
    settings, dest = read_settings(model), model.with_name(f"{model.name}, cleared")
    save_model(
        dest, load_network(model), replace(settings, architecture=replace(settings.architecture, remembers=False))
    )
    return dest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--only", nargs="+", default=["dense", "noisy"])
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the movies and the models")
    args = parser.parse_args()
    warnings.simplefilter("ignore", bigcell.BigcellWarning)

    def train(movie: Path, name: str) -> Path:
        start, options = time.process_time(), {"method": "recurrent", "width": args.width, "steps": args.steps}
        model = bigcell.train(movie, folder / name, points=movie.parent / "truth.csv", progress=False, **options)
        show(trained=name, cpu_s=time.process_time() - start)
        return model

    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        for workload in args.only:
            movie = simulate(folder, workload, TRAINING, seed=1)
            tests = [simulate(folder, workload, TEST, seed) for seed in (11, 12)]
            thresholds = {(model := train(movie, workload)): 0.5}
            if workload == "noisy":
                adapted = nuclei.adapted
                with mock.patch.object(nuclei, "adapted", lambda model, diameter, _, a=adapted: a(model, diameter, 1)):
                    forgetful = train(movie, "noisy, trained without memory")
                tuning = simulate(folder, workload, (6, *TEST[1:]), seed=2)
                thresholds = {
                    m: max(_THRESHOLDS, key=lambda s, m=m: scores(m, tuning, seed_threshold=s)["detection F1"])
                    for m in (model, cleared(model), forgetful)
                }
            for model, threshold in thresholds.items():
                for test in tests:
                    found = scores(model, test, seed_threshold=threshold)
                    figures = {name: found[name] for name in ("detection F1", "DET", "SEG")}
                    show(model=model.name, threshold=threshold, on=test.parent.name, **figures)


if __name__ == "__main__":
    main()
