"""Time of `bigcell preview` and `bigcell info` on movies of terabyte shape.

    .venv/bin/python benchmarks/preview_speed.py [MOVIE OPTIONS...]

Without a movie it makes two of 1000 x 1024 x 2048 x 2048 voxels (8.6 TB), each with a simulated embryo in a corner
of the frames that are previewed. In one nothing else is stored; in the other, every chunk of those frames holds noise.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr
from measure import cpu_name, show, timed_process

import bigcell

SHAPE, CHUNK, FRAMES = (1000, 1024, 2048, 2048), (1, 64, 128, 128), (0, 500, 999)


def make_movie(path: Path, specimen: np.ndarray, noisy: bool) -> Path:
    movie = zarr.create_array(path, shape=SHAPE, chunks=CHUNK, dtype="u2", dimension_names=list("tzyx"))
    for t in FRAMES:
        movie[t, 832 : 832 + 64, 256 : 256 + 320, 1536 : 1536 + 320] = specimen
        if noisy:
            dark = specimen[:, :24, :24]
            movie[t, :64, :128, :128] = np.random.default_rng(t).choice(dark.ravel(), CHUNK[1:])
            for index in itertools.product(*(range(n // c) for n, c in zip(SHAPE[1:], CHUNK[1:], strict=True))):
                if not (file := path.joinpath("c", *map(str, (t, *index)))).exists():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.hardlink_to(path / f"c/{t}/0/0/0")
    return path


def measure(movie: object, options: list[str], folder: Path) -> None:
    for command in (["info"], ["preview", "--quiet", "--output", folder / f"{Path(str(movie)).stem}.png"]):
        cost = timed_process(["-m", "bigcell", command[0], movie, *command[1:], *options], {})
        show(cpu=cpu_name(), movie=Path(str(movie)).name, command=command[0], **cost)


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments:
            return measure(arguments[0], arguments[1:], folder)
        embryo = bigcell.simulate(folder / "embryo", workload="embryo", shape=(1, 64, 320, 320), progress=False)
        specimen = bigcell.open_movie(embryo).read(0)
        for kind in ("sparse", "noisy"):
            movie = make_movie(folder / f"{kind}.zarr", specimen, kind == "noisy")
            measure(movie, ["--voxel-size", "1.25,0.25,0.25"], folder)


if __name__ == "__main__":
    main(sys.argv[1:])
