"""The paper's tracker and the default, side by side on the same labels.

    .venv/bin/python benchmarks/paper_tracker.py DATA

DATA holds organoid/ and lineages/. The shipped costs were trained on those lineages; --tracker gives others.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measure import show, timed_process

import bigcell

FRAMES = {"celegans-2": "80:92", "phallusia-3": "45:57"}


def crowd(side: int, folder: Path) -> None:
    """One step among side^3 packed nuclei of 450 voxels, as points, of which each frame misses 5%."""
    rng, count = np.random.default_rng(0), side**3
    places = (np.indices((side,) * 3).reshape(3, -1).T + rng.normal(0, 0.15, (count, 3))) * (7, 13, 13)
    radii, frames = 4.75 * rng.lognormal(0, 0.08, count), []
    for t in range(2):
        frame = pd.DataFrame(places + rng.normal(0, 1, (count, 3)), columns=list("zyx"))
        frames.append(frame.assign(t=t, radius=radii * rng.lognormal(0, 0.03, count))[rng.random(count) < 0.95])
    pd.concat(frames, ignore_index=True).to_csv(folder / "points.csv", index_label="id")
    cost = timed_process(
        ["-m", "bigcell", "track", folder / "points.csv", folder / "out", "--preset", "paper", "--quiet"], {}
    )
    stage = bigcell.open_result(folder / "out").run["stages"]["track"]
    show(data="crowd", tracks=len(frames[0]), gap=stage["largest_optimality_gap"], **cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tracker", type=Path)
    parser.add_argument("--only", nargs="+", default=["organoid", *FRAMES])
    parser.add_argument("--crowd", type=int, nargs="+", metavar="SIDE", help="time one crowded step instead")
    args = parser.parse_args()
    for side in args.crowd or ():
        with tempfile.TemporaryDirectory() as folder:
            crowd(side, Path(folder))
    for name in () if args.crowd else args.only:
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
