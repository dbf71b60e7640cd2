"""What a few annotated images do for a model that has never seen their kind.

    .venv/bin/python scripts/train_nuclei.py DATA/nuclei base --leave-out bbbc050 --steps 4000 --volumes 400
    .venv/bin/python benchmarks/fine_tuning.py DATA/nuclei/bbbc050 base

Scores the set's test folder before and after `bigcell train --from`, with its default steps, on images drawn
at random from its train folder.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import show
from segmentation_accuracy import score_folder

import bigcell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--images", type=int, default=8)
    args = parser.parse_args()
    show(model="before", **score_folder(args.set / "test", model=args.model))
    names = np.random.default_rng(0).permutation(sorted(path.name for path in args.set.glob("train/images/*.tif")))
    with tempfile.TemporaryDirectory() as folder:
        for part in ("images", "masks"):
            Path(folder, part).mkdir()
            for name in names[: args.images]:
                shutil.copy(args.set / "train" / part / name, Path(folder, part))
        start = time.process_time()
        tuned = bigcell.train(folder, Path(folder, "tuned.safetensors"), start=args.model)
        show(model="after", cpu_s=time.process_time() - start, **score_folder(args.set / "test", model=tuned))


if __name__ == "__main__":
    main()
