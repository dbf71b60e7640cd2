"""Link errors on real lineages, each scored by a model that did not train on it.

    export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
    python benchmarks/tracking_accuracy.py MODELS --laptrack ENV/bin/python

Trains six models with the shipped recipe into the folder MODELS, unless they are there already.
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from tracking_common import SHARED, errors_per_1000, laptrack, score, track

from bigcell.training.tracker import train_tracker
from bigcell.training.tracker_damage import invent_detections, miss_detections
from bigcell.training.tracker_tables import as_lineage, every_nth_frame

# The best tuned peer's errors per 1,000 links at full rate and with every third frame. It is laptrack
# throughout: btrack wins on one embryo, but not on any species' pool.
PEER = {
    "celegans-1": (12.3, 92.2),
    "celegans-2": (12.0, 106.2),
    "celegans-3": (6.7, 68.6),
    "celegans-4": (8.4, 88.0),
    "celegans-5": (7.6, 79.3),
    "phallusia-1": (5.9, 57.3),
    "phallusia-2": (2.8, 23.8),
    "phallusia-3": (3.6, 29.6),
    "phallusia-4": (2.6, 22.3),
    "c2c12-1": (0.0, 1.4),
    "c2c12-2": (0.8, 4.0),
}
SPECIES = {name: [e for e in PEER if e.startswith(name)] for name in ("celegans", "phallusia", "c2c12")}
FOLDS = [list(PEER)[fold::3] for fold in range(3)]
CLEAN_CUTOFFS = {"celegans": (4, 6), "phallusia": (16, 26), "c2c12": (50, 25)}  # laptrack's link and split


@cache
def read(embryo: str) -> pd.DataFrame:
    return pd.read_csv(SHARED / "data" / "lineages" / f"{embryo}.csv.gz")


def model_without(embryos: list[str], folder: Path) -> Path:
    path = folder / f"without_{'_'.join(embryos)}.safetensors"
    if not path.exists():
        train_tracker([read(embryo) for embryo in sorted(PEER) if embryo not in embryos], path)
    return path


def prepared(embryo: str, stride: int = 1, radius: bool = True, damaged: bool = False) -> pd.DataFrame:
    lineage = every_nth_frame(as_lineage(read(embryo)), stride)
    if damaged:
        rng = np.random.default_rng(0)
        lineage = invent_detections(miss_detections(lineage, 0.03, rng), 0.03, rng)
    return lineage if radius else lineage.assign(volume=np.nan)


def division_f1(scores: list[dict[str, float]]) -> float:
    right = sum(s["division_recall"] * s["true_divisions"] for s in scores)
    return 2 * right / sum(s["true_divisions"] + s["claimed_divisions"] for s in scores)


def late_daughters(truth: pd.DataFrame, result: pd.DataFrame) -> np.ndarray:
    """For each daughter that is first seen a frame after her sister, whether her parent is right."""
    linked = truth[truth["parent"] >= 0]
    late = linked[linked["t"] == linked.groupby("parent")["t"].transform("min") + 1]
    return result.set_index("id")["parent"][late["id"]].to_numpy() == late["parent"].to_numpy()


def retuned_laptrack(python: Path, species: str) -> float:
    """Its errors on the damaged lineages, with the best of 8 settings on the species' first."""
    lineages = [prepared(embryo, damaged=True) for embryo in SPECIES[species]]
    link, split = CLEAN_CUTOFFS[species]
    grid = [(link * a, split * b, link * c) for a, b, c in product((0.7, 1), (0.4, 0.8), (1, 1.5))]

    def errors(cutoffs: tuple[float, ...], tables: list[pd.DataFrame]) -> float:
        return errors_per_1000([score(table, laptrack(python, table, cutoffs)[0]) for table in tables])

    best = min(grid, key=lambda cutoffs: errors(cutoffs, lineages[:1]))
    print(f"  laptrack's link, split and gap cut-offs for damaged {species}: {np.round(best, 1)}")
    return errors(best, lineages)


def report_confidence(links: pd.DataFrame) -> None:
    bands = pd.cut(links["confidence"], [0, 0.4, 0.6, 0.8, 0.9, 0.99, 1], include_lowest=True)
    columns = {"links": ("right", "size"), "confidence": ("confidence", "mean"), "right": ("right", "mean")}
    print(links.groupby(bands, observed=True).agg(**columns).round(4).to_string())
    for case, some in links.groupby("case", sort=False):
        doubtful = some.nsmallest(len(some) // 50, "confidence")
        wrong = (~some["right"]).sum()
        share = (~doubtful["right"]).sum() / wrong
        print(f"{case}: the 2% least confident hold {share:.0%} of {wrong} wrong links")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--laptrack", type=Path, help="a Python that has laptrack, for the damaged lineages")
    arguments = parser.parse_args()
    by_fold = {embryo: model_without(fold, arguments.models) for fold in FOLDS for embryo in fold}
    by_species = {e: model_without(group, arguments.models) for group in SPECIES.values() for e in group}
    cases = {  # models, how the lineage is prepared, hindsight
        "full rate": (by_fold, {}, True),
        "every third frame": (by_fold, {"stride": 3}, True),
        "damaged": (by_fold, {"damaged": True}, True),
        "full rate, no radius": (by_fold, {"radius": False}, True),
        "every third frame, no radius": (by_fold, {"stride": 3, "radius": False}, True),
        "full rate, species left out": (by_species, {}, True),
        "full rate, species left out, no radius": (by_species, {"radius": False}, True),
        "every third frame, species left out": (by_species, {"stride": 3}, True),
        "damaged, species left out": (by_species, {"damaged": True}, True),
        "full rate, no hindsight": (by_fold, {}, False),
        "damaged, no hindsight": (by_fold, {"damaged": True}, False),
    }
    links = []
    for (case, (models, how, hindsight)), (species, embryos) in product(cases.items(), SPECIES.items()):
        scores, late = [], []
        for embryo in embryos:
            truth = prepared(embryo, **how)
            result = track(truth, models[embryo], hindsight)
            children = result["parent"][result["parent"] >= 0].value_counts()
            scores.append(score(truth, result) | {"claimed_divisions": (children > 1).sum()})
            if case in ("full rate", "every third frame", "damaged"):
                both = result[result["parent"] >= 0].merge(truth[["id", "parent"]], on="id")
                links.append(both.assign(case=case, right=both["parent_x"] == both["parent_y"]))
            if "damaged" in how:
                late.append(late_daughters(truth, result))
        errors, peer = errors_per_1000(scores), None
        if "damaged" not in how:
            rates = [PEER[embryo]["stride" in how] for embryo in embryos]
            peer = np.average(rates, weights=[s["true_links"] for s in scores])
        beside = f", peer {peer:.2f}, ratio {errors / peer:.2f}" if peer else ""
        each = " ".join(f"{s['errors_per_1000_links']:.1f}" for s in scores)
        print(f"{case}, {species}: {errors:.2f} errors ({each}){beside}, division F1 {division_f1(scores):.3f}")
        if late:
            found = np.concatenate(late)
            print(f"  {found.sum()} of {len(found)} daughters missed in their first frame have the right mother")
    report_confidence(pd.concat(links, ignore_index=True))
    organoid = as_lineage(pd.read_csv(SHARED / "data" / "organoid" / "truth.csv"))
    print("organoid, shipped model:", score(organoid, track(organoid)))
    for species in SPECIES if arguments.laptrack else ():
        print(f"damaged, {species}: laptrack {retuned_laptrack(arguments.laptrack, species):.2f} errors")


if __name__ == "__main__":
    main()
