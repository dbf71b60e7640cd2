"""Peak memory and time of `bigcell segment` on one frame, and on a frame ten times its size.

    .venv/bin/python benchmarks/memory.py SIMULATION

The large frame is the simulation's first, stacked ten times in z.
"""

import sys
import tempfile
from pathlib import Path

import zarr
from measure import show, timed_process

import bigcell


def main(simulation: Path) -> None:
    movie = bigcell.open_movie(simulation / "movie.ome.zarr")
    frame, voxel_size = movie.read(0), ",".join(map(str, movie.voxel_size))
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path, out, depth = Path(folder, "frame.zarr"), Path(folder, "out"), len(frame)
            array = zarr.create_array(
                path, shape=(copies * depth, *frame.shape[1:]), chunks=movie.chunks, dtype=frame.dtype
            )
            for copy in range(copies):
                array[copy * depth : (copy + 1) * depth] = frame
            cost = timed_process(
                ["-m", "bigcell", "segment", path, out, "--voxel-size", voxel_size, "--workers", 1, "--quiet"], {}
            )
            show(mvoxel=array.size / 1e6, cells=bigcell.open_result(out).cell_count, **cost)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
