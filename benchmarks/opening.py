"""CPU seconds to open sources of very many pieces, to stamp a frame and to read one. Needs 2 GB of disk.

.venv/bin/python benchmarks/opening.py
"""

import os
import pickle
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
import zarr
from measure import cpu_name, show

from bigcell import open_movie

PLANE = np.arange(256, dtype=np.uint16).reshape(16, 16)


def many_tiffs(folder: Path) -> Path:
    tifffile.imwrite(folder / "plane", PLANE)
    content = (folder / "plane").read_bytes()
    for t, z in product(range(1000), range(100)):
        (folder / f"t{t}_z{z}.tif").write_bytes(content)
    return folder


def many_pages(folder: Path) -> Path:
    pages = np.broadcast_to(PLANE, (1000, 100, 16, 16))
    tifffile.imwrite(folder / "a.tif", pages, compression="zlib", metadata={"axes": "TZYX"}, maxworkers=1)
    return folder / "a.tif"


def many_chunks(folder: Path) -> Path:
    """A million, as links to the first of each frame."""
    array = zarr.create_array(folder, shape=(100, 10, 160, 1600), chunks=(1, 1, 16, 16), dtype="u2")
    array[:, 0, :16, :16] = np.broadcast_to(PLANE, (100, 16, 16))
    for t, z, y in product(range(100), range(10), range(10)):
        (folder / f"c/{t}/{z}/{y}").mkdir(parents=True, exist_ok=True)
        for x in range(z == y == 0, 100):
            os.link(f"{folder}/c/{t}/0/0/0", f"{folder}/c/{t}/{z}/{y}/{x}")
    return folder


def timed(action):
    start = time.process_time()
    return action(), time.process_time() - start


def measure(name: str, source: Path) -> None:
    movie, open_s = timed(lambda: open_movie(source, axes="TZYX", voxel_size=(1, 1, 1)))
    show(
        source=name,
        open_s=open_s,
        fingerprint_s=timed(movie.fingerprint)[1],
        frame_stamp_s=timed(lambda: movie.frame_stamp(50))[1],
        first_read_s=timed(lambda: movie.read(50))[1],
        next_read_s=timed(lambda: movie.read(51))[1],
        pickled_bytes=len(pickle.dumps(movie)),
    )


if __name__ == "__main__":
    show(cpu=cpu_name())
    for make in (many_tiffs, many_pages, many_chunks):
        with tempfile.TemporaryDirectory() as folder:
            measure(make.__name__, make(Path(folder)))
