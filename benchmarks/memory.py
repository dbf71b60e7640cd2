"""Peak memory against the size of a frame, the number of frames, and the labels in a merge.

    .venv/bin/python benchmarks/memory.py FOLDER [frame] [dense] [frames] [labels]

Workers are threads, so one process's peak covers the driver too.
"""

import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measure import show, timed_process
from movies import repeated, simulated, voxels

import bigcell
from bigcell.blocks.grid import BlockGrid
from bigcell.blocks.scratch import Notes


def measured(command: str, movie: Path, out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    cost = timed_process(["-m", "bigcell", command, movie, out, "--workers", 1, "--memory", "2GB", "--quiet"], {})
    files = sum(path.is_file() for path in out.rglob("*"))
    shape, cells = bigcell.open_movie(movie).shape, bigcell.open_result(out).cell_count
    show(command=command, shape=shape, mvoxel=voxels(movie) / 1e6, cells=cells, files=files, **cost)


def frame(folder: Path) -> None:
    """8.3 Gvoxel, and a tenth of that."""
    movie = simulated(folder, "embryo", (1, 128, 768, 768), 1)
    for tiles in ((11, 1, 1), (11, 2, 5)):
        measured("segment", repeated(movie, 1, tiles), folder / "out")


def dense(folder: Path) -> None:
    movie = simulated(folder, "dense", (1, 64, 512, 512), 1)
    for tiles in ((3, 2, 1), (10, 2, 3)):
        measured("segment", repeated(movie, 1, tiles), folder / "out")


def frames(folder: Path) -> None:
    movie = simulated(folder, "dense", (1, 24, 128, 128), 1)
    for count in (10, 100, 1000):
        measured("run", repeated(movie, count), folder / "out")


def labels(folder: Path) -> None:
    for count in (10**5, 10**6, 10**7):
        with tempfile.TemporaryDirectory(dir=folder) as notes:
            timed_process([__file__, "--flood", notes, count], {})
            cost = timed_process([__file__, "--merge", notes, count], {})
            show(labels=count, merge_cpu_s=float(Path(notes, "seconds").read_text()), peak_gb=cost["peak_gb"])


def lattice(count: int) -> BlockGrid:
    """For cells of 3 x 3 x 3 voxels, in blocks that cut them as often as a run's blocks cut nuclei."""
    return BlockGrid((3 * count // 10**4, 300, 300), (32, 152, 152))


def flood(notes: Notes, count: int) -> None:
    from bigcell.blocks.grid import expand
    from bigcell.segmentation.flood import flood_block

    grid = lattice(count)
    for index in grid.indices():
        window = expand(core := grid.box(index), (2, 4, 4), grid.shape)
        relief = sum(np.ix_(*(abs(np.arange(p.start, p.stop) % 3 - 1).astype(np.int16) for p in window)))
        graph = flood_block(relief, relief < 3, (relief == 0).astype(np.uint8), core, window, grid.shape)[1]
        notes.write(index, graph._asdict())


def merge(notes: Notes, count: int) -> None:
    from bigcell.segmentation.flood import BlockGraph
    from bigcell.segmentation.merge import merge_blocks

    merged = partial(merge_blocks, graph_of=lambda index: BlockGraph(**notes.read(index)))
    merged([(0, 0, 0)])  # loads the kernels
    start = time.process_time()
    assert len(merged(lattice(count).indices()).cells) == count + 1
    (notes.folder / "seconds").write_text(str(time.process_time() - start))


if __name__ == "__main__":
    if sys.argv[1].startswith("--"):
        globals()[sys.argv[1][2:]](Notes(Path(sys.argv[2])), int(sys.argv[3]))
    else:
        Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
        for part in sys.argv[2:] or ("frame", "dense", "frames", "labels"):
            globals()[part](Path(sys.argv[1]))
