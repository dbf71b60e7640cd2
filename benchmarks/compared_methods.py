"""Trains the papers' seven methods at one width and equal budget, and scores them on data that they have not seen.

    .venv/bin/python benchmarks/compared_methods.py DATA/nuclei

Each gets the same images, scaled so that nuclei are 12 pixels across (16 in 2D), and the same number of pixels a step.
The paper's rate would leave a short training unfinished, so Adam starts ten times as high and decays to nothing.
Prints a line of JSON for each method and test set.
"""

import argparse
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import show

import bigcell
from bigcell.evaluation.overlap import Overlap, OverlapScore
from bigcell.methods.method import method_named
from bigcell.models.files import load_network, read_settings, save_model
from bigcell.models.settings import ModelSettings
from bigcell.settings import METHODS, TrainingSettings
from bigcell.training.augment import Batches
from bigcell.training.dataset import find_pairs, read_labels
from bigcell.training.loop import Schedule
from bigcell.training.nuclei import Split, split_by_volume, train_model
from bigcell.training.published import PublishedBatches
from bigcell.training.recipes import new_model
from bigcell.training.samples import make_sample, mask_diameter

# Images of each real set for training and for testing, evenly spread; and the largest that is taken, in model voxels.
REAL, _LARGEST = {"dsb2018": (60, 30), "sbsst265": (16, 12), "bbbc050": (10, 8)}, 2**19
SEQUENCE, _SIDE = (4, 20, 96, 96), 64


class Example(NamedTuple):
    images: np.ndarray  # T, Z, Y, X
    masks: np.ndarray
    voxel_size: tuple[float, ...]
    diameter: float  # pixels


def real(folder: Path, count: int) -> list[Example]:
    examples = []
    for pair in find_pairs(folder, TrainingSettings()):
        mask = read_labels(pair.mask, None)
        if (diameter := mask_diameter(mask)) and (len(mask) > 1 or mask.size * (16 / diameter) ** 2 <= _LARGEST):
            examples.append(Example(pair.image.read(0)[None], mask[None], pair.image.voxel_size, diameter))
    return [examples[i] for i in np.unique(np.linspace(0, len(examples) - 1, count).astype(int))]


def simulated(seeds: range) -> list[Example]:
    examples = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            path = bigcell.simulate(folder, workload="dense", shape=SEQUENCE, seed=seed, progress=False)
            movie, labels = bigcell.open_movie(path), bigcell.open_movie(path.with_name("labels.ome.zarr"))
            images, masks = (np.stack([m.read(t) for t in range(SEQUENCE[0])]) for m in (movie, labels))
            examples.append(Example(images, masks.astype(np.int32), movie.voxel_size, 12))
    return examples


def training_sets(data: Path) -> dict[str, list[Example]]:
    return {name: real(data / name / "train", n) for name, (n, _) in REAL.items()} | {"simulated": simulated(range(3))}


def prepare(name: str, examples: list[Example], model: ModelSettings) -> Split:
    samples = []
    for images, masks, (z, _, x), diameter in examples:
        sequence = [make_sample(name, *frame, z / x, diameter, model) for frame in zip(images, masks, strict=True)]
        for sample in sequence:
            sample.sequence = sequence
        samples += sequence
    return split_by_volume(name, samples, np.random.default_rng(0))


def train(name: str, sets: dict[str, list[Example]], width: int, steps: int, dest: Path) -> None:
    model, method = new_model(name, width), method_named(name)
    batches = PublishedBatches(method, model.architecture, 8, _SIDE)
    if model.remembers:
        batches = Batches(method, model.architecture, 4, _SIDE, frames=2)
    splits = [prepare(name, examples, model) for name, examples in sets.items()]
    schedule = Schedule(steps, patience=steps, muon=False, adam_rate=0.008)
    train_model(splits, dest, replace(model, usual_diameter=12), schedule, "cpu", None, False, batches)


def unsplit(model: Path) -> Path:
    """As in the paper's own comparison, since the other methods have no such step."""
    settings, dest = read_settings(model), model.with_name("unsplit")
    save_model(dest, load_network(model), replace(settings, thresholds=replace(settings.thresholds, split=None)))
    return dest


def errors(found: np.ndarray, truth: np.ndarray) -> Counter[str]:
    """As the Cell Tracking Challenge counts them. A split is an extra object that lies mostly in one nucleus."""
    overlap = Overlap(found, truth)
    matched = np.unique(overlap.matches[:, 1])
    within = Counter(Overlap(truth, found).matches[:, 1].tolist())
    return Counter(
        true=len(overlap.true_labels),
        missed=len(overlap.true_labels) - len(overlap.matches),
        spurious=len(overlap.found_labels) - len(matched),
        merges=len(overlap.matches) - len(matched),
        splits=sum(pieces - 1 for pieces in within.values()),
    )


def score(model: Path, examples: list[Example]) -> dict[str, float]:
    outlines, counts = OverlapScore(), Counter[str]()
    for images, masks, size, diameter in examples:
        with tempfile.TemporaryDirectory() as out:
            options = {"model": model, "axes": "TZYX", "voxel_size": size, "diameter": diameter * size[2]}
            labels = bigcell.segment(images, out, progress=False, **options).labels.compute()
        for found, truth in zip(labels, masks, strict=True):
            outlines.add(Overlap(found, truth))
            counts.update(errors(found, truth))
    cost = 5 * counts["merges"] + 10 * counts["missed"] + counts["spurious"]
    return {"DET": max(1 - cost / (10 * counts["true"]), 0.0), "SEG": outlines.seg(), **counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--only", nargs="+", default=METHODS[1:])
    args = parser.parse_args()
    warnings.simplefilter("ignore", bigcell.BigcellWarning)
    sets = training_sets(args.data)
    tests = {name: real(args.data / name / "test", n) for name, (_, n) in REAL.items()}
    tests["simulated"] = simulated(range(10, 11))
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            start, model = time.process_time(), Path(folder, "model")
            train(name, sets, args.width, args.steps, model)
            show(method=name, cpu_s=time.process_time() - start)
            models = {name: model} | ({"paper, without splitting": unsplit(model)} if name == "paper" else {})
            for (variant, model), (test, examples) in product(models.items(), tests.items()):
                show(method=variant, data=test, images=len(examples), **score(model, examples))


if __name__ == "__main__":
    main()
