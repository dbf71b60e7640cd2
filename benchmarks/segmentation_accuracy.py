"""Scores a nucleus model with default settings and no --diameter, on data that it was not trained on.

    .venv/bin/python benchmarks/segmentation_accuracy.py DATA

DATA holds nuclei/ and organoid/. Prints a line of JSON for each score.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from measure import show
from skimage.transform import resize

import bigcell
from bigcell.evaluation.overlap import Overlap, OverlapScore

SETS = ("bbbc050", "dsb2018", "sbsst265")
WORKLOADS = {"dense": (2, 64, 256, 256), "embryo": (2, 96, 480, 480)}
RESAMPLED = "bbbc050/test/images/Emb3_t451.tif"


def add(score: OverlapScore, image: object, mask: np.ndarray, **options: object) -> OverlapScore:
    with tempfile.TemporaryDirectory() as out:
        labels = bigcell.segment(image, out, progress=False, **options).labels[0].compute()
    score.add(Overlap(labels, mask.reshape(labels.shape)))
    return score


def mask_of(image: Path) -> np.ndarray:
    return tifffile.imread(image.parents[1] / "masks" / image.name)


def score_folder(folder: Path, **options: object) -> dict[str, float]:
    score = OverlapScore()
    for image in sorted(folder.glob("images/*.tif")):
        add(score, image, mask_of(image), **options)
    return {"f1_50": score.f1(), "f1_70": score.f1(0.7), "seg": score.seg(), "found": score.found, "true": score.true}


def variations(path: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Name, image, mask and voxel size."""
    image, mask, voxel = tifffile.imread(path), mask_of(path), np.array(bigcell.open_movie(path).voxel_size)
    yield "as it is", image, mask, voxel
    for factor in (0.5, 0.75, 1.5, 2, 3):
        shape = np.rint(np.multiply(image.shape, factor)).astype(int)
        resized = resize(image, shape, preserve_range=True).round().astype(image.dtype)
        yield f"resampled x{factor}", resized, resize(mask, shape, order=0), voxel * image.shape / shape
    yield "gain x100", image.astype(np.uint32) * 100, mask, voxel
    yield "gain /100, float", image.astype(np.float32) / 100, mask, voxel
    yield "uint8", np.rint(255.0 * (image - image.min()) / np.ptp(image)).astype(np.uint8), mask, voxel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--flips", action="store_true")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--only", nargs="+", default=[*SETS, *WORKLOADS, "organoid", "variations"])
    args = parser.parse_args()
    options = {"model": args.model, "flips": args.flips}
    warnings.simplefilter("ignore", bigcell.BigcellWarning)

    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            out, simulation = Path(folder, "out"), Path(folder, "simulation")
            if name in SETS:
                show(data=f"{name}/test", **score_folder(args.data / "nuclei" / name / "test", **options))
            elif name in WORKLOADS:
                movie = bigcell.simulate(
                    simulation, workload=name, shape=WORKLOADS[name], seed=args.seed, progress=False
                )
                result = bigcell.segment(movie, out, progress=False, **options)
                scores = bigcell.evaluate(result, simulation, progress=False)
                show(data=name, f1_50=scores["F1 at IoU 0.5"], f1_70=scores["F1 at IoU 0.7"], seg=scores["SEG"])
            elif name == "organoid":
                for command in (bigcell.segment, bigcell.run):
                    result = command(args.data / name, out, progress=False, **options)
                    show(
                        data=name, command=command.__name__, **bigcell.evaluate(result, args.data / name / "truth.csv")
                    )
            else:
                for change, image, mask, voxel in variations(args.data / "nuclei" / RESAMPLED):
                    score = add(OverlapScore(), image, mask, voxel_size=voxel, **options)
                    show(data=RESAMPLED, change=change, f1_50=score.f1(), found=score.found, true=score.true)


if __name__ == "__main__":
    main()
