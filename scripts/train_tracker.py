"""Trains the shipped tracker model on simulations and the lineages in ../shared/data/lineages.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/python scripts/train_tracker.py
"""

import argparse
from pathlib import Path

import pandas as pd

from bigcell.tracking.model import SHIPPED_MODEL
from bigcell.training.tracker import train_tracker

LINEAGES = Path(__file__).resolve().parents[2] / "shared" / "data" / "lineages"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lineages", type=Path, default=LINEAGES, help="a folder of .csv.gz tables")
    parser.add_argument("--dest", type=Path, default=SHIPPED_MODEL)
    arguments = parser.parse_args()
    train_tracker([pd.read_csv(path) for path in sorted(arguments.lineages.glob("*.csv.gz"))], arguments.dest)


if __name__ == "__main__":
    main()
