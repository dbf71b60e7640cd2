"""Time and peak memory of each export, on a synthetic result.

python benchmarks/export_speed.py --cells 20000 --frames 50 500
python benchmarks/export_speed.py --cells 2000 --frames 10 100 1000 --dividing 0
python benchmarks/export_speed.py --cells 1000000 --frames 10 --untracked --only 1: --formats trackmate
python benchmarks/export_speed.py --shape 512 2048 2048 --frames 1 --formats ctc tiff ome-zarr
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from measure import cpu_name, show, timed_process

from bigcell.blocks.grid import BlockGrid
from bigcell.exports.settings import FORMATS
from bigcell.store.folder import Folder, remove
from bigcell.store.labels import LabelStore

VOXEL = (2.0, 0.5, 0.5)
PITCH = np.array([2, 4, 4])  # voxels for each cell: so few that the cost of cells shows, not that of voxels


def frames_of(sites: np.ndarray, frames: int, dividing: float, tracked: bool) -> Iterator[pd.DataFrame]:
    """A cell on every site. One that divides takes over the next site; one in 200 is missed in each frame."""
    rng, count = np.random.default_rng(0), len(sites)
    latest, tracks = np.full(count, -1), np.arange(1, count + 1)
    for t in range(frames):
        ids, parents = t * count + np.arange(1, count + 1), latest.copy()
        mothers = 2 * np.flatnonzero(rng.random(count // 2) < 2 * dividing * (t > 0))
        parents[mothers + 1] = parents[mothers]
        daughters = np.r_[mothers, mothers + 1]
        tracks[daughters] = tracks.max() + 1 + np.arange(len(daughters))
        missed = (rng.random(count) < 0.005) & (0 < t < frames - 1)
        missed[daughters] = False
        latest = np.where(missed, latest, ids)
        places = (sites * PITCH + rng.random((count, 3))) * VOXEL
        yield pd.DataFrame(
            {
                "id": ids,
                "t": t,
                "label": np.arange(1, count + 1),
                **dict(zip("zyx", places.T, strict=True)),
                "volume": rng.integers(100, 200, count) / 2,
                "parent": parents if tracked else -1,
                "track": tracks if tracked else ids,
                "confidence": rng.random(count, np.float32),
                "rejected": missed,
                **{
                    f"{a}_{end}": sites[:, i] * PITCH[i] * VOXEL[i]
                    for i, a in enumerate("zyx")
                    for end in ("min", "max")
                },
                "on_border": (sites == 0).any(axis=1),
                **{f"{name}_c0": rng.random(count) * 1000 for name in ("mean", "max", "sum")},
            }
        )


def write_result(options: argparse.Namespace) -> None:
    cells, frames, folder = options.cells, options.frames[0], Folder(options.write)
    side = math.ceil(math.sqrt(cells / 16))
    lattice = np.zeros((16, side, side), np.uint32)
    lattice.flat[:cells] = np.arange(1, cells + 1)
    labels = np.kron(lattice, np.pad(np.ones((2, 3, 3), np.uint32), ((0, 0), (0, 1), (0, 1))))
    shape = (frames, *(options.shape or labels.shape))
    store = LabelStore.create(folder.labels_path, shape, VOXEL, True)
    for level in range(len(store.levels)):
        labels = labels[tuple(slice(None, None, n) for n in store.stride_to(level))] if level else labels
        grid = BlockGrid(labels.shape, store.shard(level))
        for t, index in ((t, index) for t in range(frames) for index in grid.indices()):
            store.write_shard(t, level, index, labels[grid.box(index)])
    tables = map(pa.Table.from_pandas, frames_of(np.argwhere(lattice), frames, options.dividing, not options.untracked))
    waiting = [next(tables)]
    with pq.ParquetWriter(folder.cells_path, waiting[0].schema, compression="zstd") as writer:
        for table in tables:
            if sum(map(len, waiting)) >= 100_000:
                writer.write_table(pa.concat_tables(waiting))
                waiting = []
            waiting.append(table)
        writer.write_table(pa.concat_tables(waiting))
    source = {"name": "synthetic", "shape": shape, "voxel_size": VOXEL, "calibrated": True, "channels": [""]}
    folder.write_run({"finished": True, "frames": [0, frames], "input": source})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cells", type=int, default=20_000, help="in each frame")
    parser.add_argument("--frames", type=int, nargs="+", default=[50])
    parser.add_argument("--dividing", type=float, default=0.002, help="the share of cells in each frame")
    parser.add_argument("--untracked", action="store_true", help="every cell is a track of its own")
    parser.add_argument("--shape", type=int, nargs=3, help="a larger Z Y X, with the cells in its corner")
    parser.add_argument("--only", default=":", help="the frames to export, as A:B")
    parser.add_argument("--formats", nargs="+", default=list(FORMATS))
    parser.add_argument("--write", type=Path, help="only write the result, here")
    options = parser.parse_args()
    if options.write:
        return write_result(options)
    show(cpu=cpu_name())
    for frames in options.frames:
        with tempfile.TemporaryDirectory() as scratch:
            out, dest = Path(scratch, "out"), Path(scratch, "export")
            # In a process of its own, since a child's peak memory starts from its parent's.
            timed_process([__file__, *sys.argv[1:], "--write", out, "--frames", frames], {})
            for name in options.formats:
                arguments = ["export", out, dest, "--format", name, "--frames", options.only, "--quiet"]
                cost = timed_process(["-m", "bigcell", *arguments], {})
                size = sum(path.stat().st_size for path in (dest, *dest.rglob("*")))
                show(cells=options.cells * frames, frames=frames, format=name, **cost, written_gb=size / 1e9)
                remove(dest)


if __name__ == "__main__":
    main()
