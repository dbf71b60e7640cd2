"""How much border information each method's targets hold, and how much a change of one pixel disturbs them.

    .venv/bin/python benchmarks/representations.py DATA/nuclei

These answer to Table 1 and Figure 4 of Scherr and others. The masks are at their own scale. To disturb one, a third
of its nuclei are eroded by a pixel and a third dilated, as in that figure.
"""

import argparse
from pathlib import Path

import numpy as np
from compared_methods import training_sets
from measure import show
from scipy import ndimage

from bigcell.methods.method import method_named

CHANNELS = {
    "boundary": ("boundary", 2),
    "border": ("border", 2),
    "adapted border": ("adapted-border", 3),
    "J4 touching": ("j4", 2),
    "J4 gap": ("j4", 3),
    "contour": ("recurrent", 2),
    "neighbour distance": ("paper", 1),
}
_CROSS = ndimage.generate_binary_structure(2, 1)[None]


def disturbed(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    change = np.r_[0, rng.integers(-1, 2, labels.max())]
    edge = ndimage.minimum_filter(labels, footprint=_CROSS) != ndimage.maximum_filter(labels, footprint=_CROSS)
    grown = ndimage.maximum_filter(labels * (change[labels] > 0), footprint=_CROSS)
    return np.where((grown > 0) & (change[labels] <= 0), grown, labels * ~(edge & (change[labels] < 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    rng, totals = np.random.default_rng(0), {name: np.zeros(5) for name in CHANNELS}
    for kind, examples in training_sets(parser.parse_args().data).items():
        for example in examples[:: 1 if kind == "simulated" else 2]:
            labels = example.masks[0]
            labels = labels[labels.any(axis=(1, 2))][::3]
            both = labels, disturbed(labels, rng)
            for name, (method, channel) in CHANNELS.items():
                a, b = (method_named(method).targets(version, 99)[channel] for version in both)
                totals[name] += a.size, (a > 0.5).sum(), np.abs(a - b).sum(), (a + b).sum(), (np.abs(a - b) > 0.5).sum()
    for name, (pixels, above, change, mass, jumps) in totals.items():
        figures = {
            "per_mille": 1000 * above / pixels,
            "change": change / mass,
            "jumps_per_mille": 1000 * jumps / pixels,
        }
        show(representation=name, **figures)


if __name__ == "__main__":
    main()
