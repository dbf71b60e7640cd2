"""What centres alone do for the shipped model, on sequences with more and more noise.

.venv/bin/python benchmarks/points_fine_tuning.py
"""

import tempfile
import time
import warnings
from pathlib import Path

from measure import show
from recurrent import scores, simulate

import bigcell
from bigcell.models.files import DEFAULT_MODEL

STEPS, DIAMETER = 300, 6


def main() -> None:
    warnings.simplefilter("ignore", bigcell.BigcellWarning)
    for workload in ("dense", "dim", "noisy"):
        with tempfile.TemporaryDirectory() as temporary:
            folder, start = Path(temporary), time.process_time()
            movie, test = (simulate(folder, workload, (4, 24, 128, 128), seed) for seed in (1, 11))
            points = movie.parent / "truth.csv"
            tuned = bigcell.train(movie, folder / "tuned", points=points, steps=STEPS, progress=False)
            show(workload=workload, cpu_s=time.process_time() - start)
            for model in (DEFAULT_MODEL, tuned):
                show(workload=workload, model=model.name, **scores(model, test, diameter=DIAMETER))


if __name__ == "__main__":
    main()
