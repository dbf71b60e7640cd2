"""`bigcell segment` on one movie in each format that can be written here: are the labels the same, and the time?

    .venv/bin/python benchmarks/formats.py SIMULATION [PART_OF_A_NAME ...]

Each run is in this process, after one that loads the libraries, so start-up does not hide a slow reader.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import cpu_name, show

import bigcell

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from writers import WRITERS

BASELINE = "OME-Zarr 0.5"


def segment(source: Path, out: Path) -> tuple[np.ndarray, float]:
    start = time.process_time()
    bigcell.segment(source, out, workers=2, progress=False)
    seconds = time.process_time() - start
    return bigcell.open_movie(out / "labels.ome.zarr").to_dask().compute(), seconds


def read_rate(source: Path) -> float:
    movie, start = bigcell.open_movie(source), time.process_time()
    return sum(movie.read(t).size for t in range(movie.shape[0])) / (time.process_time() - start) / 1e6


def main(simulation: Path, wanted: list[str]) -> None:
    original = bigcell.open_movie(simulation / "movie.ome.zarr")
    movie = original.to_dask().compute()[:, None]
    show(cpu=cpu_name(), shape=original.shape)
    with tempfile.TemporaryDirectory() as folder:
        expected, _ = segment(simulation / "movie.ome.zarr", Path(folder))
    baseline = None
    for name, write in WRITERS.items():
        if name == BASELINE or any(part in name for part in wanted or [""]):
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
                source = write(Path(folder), movie, original.voxel_size)
                labels, seconds = segment(source, Path(out))
                baseline = baseline or seconds
                same, rate = bool(np.array_equal(labels, expected)), read_rate(source)
                show(format=name, identical=same, cpu_s=seconds, times_zarr=seconds / baseline, read_mvoxel_s=rate)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
