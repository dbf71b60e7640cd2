"""Movies for benchmarks. Simulating costs more than segmenting, so large ones repeat the chunks of a small one."""

import json
import math
import os
from itertools import product
from pathlib import Path

import tifffile

import bigcell


def simulated(folder: Path, workload: str, shape: tuple[int, ...], seed: int) -> Path:
    """Kept in `folder` for the next time."""
    simulation = folder / f"{workload}-{'x'.join(map(str, shape))}-{seed}"
    if not (simulation / "truth.csv").exists():
        bigcell.simulate(simulation, workload=workload, shape=shape, seed=seed, progress=False)
    return simulation / "movie.ome.zarr"


def repeated(movie: Path, frames: int, tiles: tuple[int, int, int] = (1, 1, 1)) -> Path:
    """Played forth and back for so many frames, each tiled in space. An axis that is tiled holds whole chunks."""
    dest = movie.with_name(f"{frames}-frames-{'x'.join(map(str, tiles))}.ome.zarr")
    if (dest / "zarr.json").exists():
        return dest
    array = json.loads((movie / "0" / "zarr.json").read_text())
    (known, *shape), chunk = array["shape"], array["chunk_grid"]["configuration"]["chunk_shape"][1:]
    assert all(n % c == 0 for n, c, copies in zip(shape, chunk, tiles, strict=True) if copies > 1)
    counts, order = [-(-n // c) for n, c in zip(shape, chunk, strict=True)], [*range(known), *range(known - 2, 0, -1)]
    for t, *index in product(range(frames), *(range(n * copies) for n, copies in zip(counts, tiles, strict=True))):
        original = (order[t % len(order)], *(i % n for i, n in zip(index, counts, strict=True)))
        link = dest.joinpath("0", "c", *map(str, (t, *index)))
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(movie.joinpath("0", "c", *map(str, original)), link)
    array["shape"] = [frames, *(n * copies for n, copies in zip(shape, tiles, strict=True))]
    (dest / "0" / "zarr.json").write_text(json.dumps(array))
    (dest / "zarr.json").write_text((movie / "zarr.json").read_text())
    return dest


def as_tiff(path: Path) -> Path:
    """A folder with an uncompressed stack for each frame, as microscopes write them."""
    movie, dest = bigcell.open_movie(path), path.with_suffix(".tiffs")
    dest.mkdir(exist_ok=True)
    z, y, x = movie.voxel_size
    for t in range(movie.shape[0]):
        metadata = {"axes": "ZYX", "Pixels": {"PhysicalSizeZ": z, "PhysicalSizeY": y, "PhysicalSizeX": x}}
        tifffile.imwrite(dest / f"t{t:04}.ome.tif", movie.read(t), metadata=metadata)
    return dest


def voxels(movie: Path) -> int:
    return math.prod(bigcell.open_movie(movie).shape)
