"""Table 2 of Scherr and others, for those who hold the Cell Tracking Challenge's data.

    .venv/bin/python benchmarks/challenge.py ROOT WORK

ROOT holds the unpacked training sets, such as Fluo-N2DL-HeLa/ with 01, 01_GT, 01_ST, 02 and 02_GT. One model is
trained with --preset paper on sequence 01 of all sets, and scored on sequence 02 of each. The same command resumes.

The paper's figures are on the challenge sets, whose truth only the organisers have, so they are printed beside ours
for orientation. With --challenge, those sets are run too, and left in WORK/submission as the organisers take them.
"""

import argparse
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from measure import show

import bigcell

# SEG, DET and TRA.
PUBLISHED = {
    "BF-C2DL-HSC": (0.750, 0.974, 0.929),
    "BF-C2DL-MuSC": (0.702, 0.977, 0.967),
    "Fluo-C3DH-H157": (0.789, 0.949, 0.948),
    "Fluo-C3DL-MDA231": (0.616, 0.851, 0.820),
    "Fluo-N2DH-GOWT1": (0.828, 0.950, 0.949),
    "Fluo-N2DL-HeLa": (0.895, 0.992, 0.989),
    "Fluo-N3DH-CE": (0.729, 0.930, 0.886),
    "Fluo-N3DH-CHO": (0.871, 0.945, 0.948),
    "Fluo-N3DL-DRO": (0.562, 0.761, None),
    "Fluo-N3DL-TRIC": (0.821, 0.961, 0.809),
    "Fluo-N3DL-TRIF": (0.601, 0.926, 0.788),
    "Fluo-N2DH-SIM+": (0.800, 0.949, 0.945),
    "Fluo-N3DH-SIM+": (0.668, 0.937, 0.933),
}
UNSEEN = ("Fluo-C3DH-H157", "Fluo-N3DL-TRIC", "Fluo-N3DL-TRIF")  # the paper trained on none of these
PARTLY_TRACKED = ("Fluo-N3DL-DRO", "Fluo-N3DL-TRIC", "Fluo-N3DL-TRIF")  # only cells marked in the first frame count
_MOST_MASKS, _MOST_PLANES = 16, 4  # of a set, and of a volume


def by_numbers(folder: Path) -> dict[tuple[int, ...], Path]:
    return {tuple(map(int, re.findall(r"\d+", path.stem))): path for path in sorted(folder.glob("[!.]*.tif"))}


def annotated_planes(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """From the silver truth; or else from the gold truth, where it leaves out no cell that has a marker."""
    silver = by_numbers(folder / "01_ST/SEG")
    masks, images = silver or by_numbers(folder / "01_GT/SEG"), by_numbers(folder / "01")
    markers = by_numbers(folder / "01_GT/TRA")
    for t, *z in list(masks)[:: -(-len(masks) // _MOST_MASKS) or 1]:
        mask, planes = np.array(tifffile.imread(masks[t, *z]), ndmin=3), z or slice(None)
        image, marked = (np.array(tifffile.imread(files[t,]), ndmin=3)[planes] for files in (images, markers))
        busy = np.flatnonzero(mask.any(axis=(1, 2)))
        for plane in busy[:: -(-len(busy) // _MOST_PLANES) or 1]:
            if silver or set(np.unique(marked[plane])) - {0} <= set(np.unique(marked[plane][mask[plane] > 0])):
                yield f"{folder.name}-{t}-{z[0] if z else plane}.tif", image[plane], mask[plane]


def run(folder: Path, sequence: str, out: Path, model: Path) -> bigcell.Result:
    """In pixels, as the paper works."""
    marked = by_numbers(folder / f"{sequence}_GT/TRA")[0,] if folder.name in PARTLY_TRACKED else None
    axes = "TZYX" if "3D" in folder.name else "TYX"
    options = {"preset": "paper", "model": model, "marked": marked, "axes": axes, "voxel_size": (1, 1, 1)}
    return bigcell.run(folder / sequence, out / folder.name / sequence, **options)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--challenge", type=Path, help="a folder of the unpacked challenge sets")
    parser.add_argument("--width", type=int)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args(argv)
    sets = [args.root / name for name in PUBLISHED if (args.root / name / "02").is_dir()]
    if not sets:
        parser.error(f"{args.root} holds none of the paper's sets, such as Fluo-N2DL-HeLa.")

    data, model = args.work / "training", args.work / "model.safetensors"
    if not model.exists():
        for folder in (folder for folder in sets if folder.name not in (*UNSEEN, *PARTLY_TRACKED)):
            for name, *arrays in annotated_planes(folder):
                for part, array in zip(("images", "masks"), arrays, strict=True):
                    (data / part).mkdir(parents=True, exist_ok=True)
                    tifffile.imwrite(data / part / name, array)
        bigcell.train(data, model, preset="paper", width=args.width, steps=args.steps)
    with warnings.catch_warnings(action="ignore", category=bigcell.BigcellWarning):
        for folder in sets:
            scores = bigcell.evaluate(run(folder, "02", args.work / "results", model), folder / "02_GT")
            ours = {name: scores.get(name) for name in ("SEG", "DET", "TRA", "OP_CSB", "OP_CTB")}
            show(data=folder.name, **ours, published=dict(zip(ours, PUBLISHED[folder.name], strict=False)))
            for sequence in ("01", "02") if args.challenge else ():
                result = run(args.challenge / folder.name, sequence, args.work / "challenge", model)
                dest = args.work / "submission" / folder.name / f"{sequence}_RES"
                bigcell.export(result, dest, format="ctc", overwrite=True)


if __name__ == "__main__":
    main()
