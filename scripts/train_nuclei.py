"""The recipe of the shipped nucleus model. docs/model-card.md describes the data.

    .venv/bin/python scripts/train_nuclei.py DATA bigcell/models/nuclei.safetensors

DATA holds bbbc050, dsb2018, gonuclear and sbsst265. Only their train folders are read.
"""

import argparse
from pathlib import Path

import numpy as np

from bigcell.models.settings import Architecture, ModelSettings
from bigcell.settings import TrainingSettings
from bigcell.simulation.variety import random_volume
from bigcell.training.dataset import find_pairs, load_samples
from bigcell.training.loop import Schedule
from bigcell.training.nuclei import Split, split_by_volume, train_model
from bigcell.training.samples import Sample, make_sample, share_weight

# How often each source is drawn.
REAL = {"bbbc050": 0.14, "dsb2018": 0.18, "gonuclear": 0.02, "sbsst265": 0.1}
SIMULATED_VOLUMES, SIMULATED_PLANES = 0.53, 0.03
VALIDATION_EMBRYO = "Emb11"

DESIGNS = {
    "default": Architecture(),
    "two": Architecture(slices=2, context=3),
    "two-narrow": Architecture((32, 48, 64), ((16, 32), (16, 16)), slices=2, context=3),
    "four": Architecture(slices=4),
    "four-wide": Architecture((48, 96, 128), ((32, 64), (32, 48)), slices=4),
    "four-narrow": Architecture((32, 48, 64), ((16, 32), (16, 16)), slices=4),
}


def real_split(data: Path, name: str, model: ModelSettings) -> Split:
    samples = load_samples(find_pairs(data / name / "train", TrainingSettings()), model, None, progress=False)
    if name in ("dsb2018", "sbsst265"):
        return split_by_volume(name, samples, np.random.default_rng(0), REAL[name])
    # The volumes of one embryo are too alike to be split, and gonuclear has none to spare.
    validation = [sample for sample in samples if sample.name.startswith(VALIDATION_EMBRYO)]
    training = [sample for sample in samples if not sample.name.startswith(VALIDATION_EMBRYO)]
    return weighted(Split(name, training, validation), REAL[name])


def simulated(count: int, shape: tuple[int, int, int], seed: int, model: ModelSettings) -> list[Sample]:
    """Sizes scatter around the model's, as they do around an estimated diameter."""
    nominal = model.flat_diameter if shape[0] == 1 else model.diameter
    samples = []
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        image, labels, z_step = random_volume(rng, shape, nominal * np.exp(rng.normal(0.03, 0.13)))
        samples.append(make_sample(f"simulated {index}", image, labels.astype(np.int32), z_step, nominal, model))
    return samples


def weighted(split: Split, weight: float) -> Split:
    share_weight(split.training, weight)
    share_weight(split.validation, weight)
    return split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--steps", type=int, default=66_000)
    parser.add_argument("--volumes", type=int, default=1600, help="how many to simulate")
    parser.add_argument("--design", choices=DESIGNS, default="default")
    parser.add_argument("--leave-out", choices=REAL, help="a real set not to use")
    args = parser.parse_args()

    model = ModelSettings(architecture=DESIGNS[args.design])
    splits = [real_split(args.data, name, model) for name in REAL if name != args.leave_out]
    volume, plane = (24, 112, 112), (1, 192, 192)
    volumes = Split("simulated", simulated(args.volumes, volume, 1, model), simulated(50, volume, 2, model))
    planes = Split("simulated planes", simulated(args.volumes // 6, plane, 3, model), [])
    splits += [weighted(volumes, SIMULATED_VOLUMES), weighted(planes, SIMULATED_PLANES)]
    train_model(splits, args.model, model, Schedule(args.steps, rate=0.7, patience=40))


if __name__ == "__main__":
    main()
