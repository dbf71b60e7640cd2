"""The paper's tracker and the default, side by side on the same labels.

    .venv/bin/python benchmarks/paper_tracker.py DATA

DATA holds organoid/ and lineages/. The shipped costs were trained on those lineages; --tracker gives others.
"""

import argparse
import tempfile
import time
from pathlib import Path

from measure import show

import bigcell

FRAMES = {"celegans-2": "80:92", "phallusia-3": "45:57"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tracker", type=Path)
    parser.add_argument("--only", nargs="+", default=["organoid", *FRAMES])
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            out, movie, truth = Path(folder, "out"), args.data / name, args.data / name / "truth.csv"
            if name in FRAMES:
                truth, lineage = Path(folder, "truth"), args.data / "lineages" / f"{name}.csv.gz"
                movie = bigcell.simulate(truth, workload="dense", lineage=lineage, frames=FRAMES[name], progress=False)
            cells = len(bigcell.segment(movie, out, progress=False).cells)
            for tracker, options in {"default": {"tracker": args.tracker}, "paper": {"preset": "paper"}}.items():
                start = time.process_time()
                result = bigcell.track(out, out, progress=False, **options)
                seconds, scores = time.process_time() - start, bigcell.evaluate(result, truth, progress=False)
                show(data=name, shape=result.labels.shape, cells=cells, tracker=tracker, cpu_s=seconds, **scores)


if __name__ == "__main__":
    main()
