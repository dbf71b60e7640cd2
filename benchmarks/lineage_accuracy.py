"""From pixels to lineage, on real lineages rendered as movies, with and without hindsight.

    .venv/bin/python benchmarks/lineage_accuracy.py LINEAGES

Give --tracker a model that did not train on these embryos, to score them fairly.
"""

import argparse
import tempfile
from pathlib import Path

from measure import show

import bigcell

# The crowded last frames of each.
FRAMES = {"celegans-2": "100:140", "phallusia-3": "59:89"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lineages", type=Path)
    parser.add_argument("--tracker", type=Path)
    args = parser.parse_args()
    for name, frames in FRAMES.items():
        with tempfile.TemporaryDirectory() as folder:
            truth, lineage = Path(folder, "truth"), args.lineages / f"{name}.csv.gz"
            movie = bigcell.simulate(truth, workload="dense", lineage=lineage, frames=frames, progress=False)
            for hindsight in (False, True):
                result = bigcell.run(
                    movie, Path(folder, "out"), hindsight=hindsight, tracker=args.tracker, progress=False
                )
                scores = bigcell.evaluate(result, truth, progress=False)
                chosen = {key: scores[key] for key in ("TRA", "detection F1", "link F1", "division F1")}
                mended = result.run["stages"]["track"].get("mended", {})
                show(lineage=name, cells=len(result.cells), hindsight=hindsight, **chosen, **mended)


if __name__ == "__main__":
    main()
