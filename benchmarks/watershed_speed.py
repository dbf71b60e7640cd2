"""Times `bigcell.watershed` beside scikit-image's on the distance maps of simulated nuclei.

.venv/bin/python benchmarks/watershed_speed.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask.array as da
import numpy as np
from measure import cpu_name, show
from scipy import ndimage
from skimage.segmentation import watershed

import bigcell
from bigcell.methods.distance import targets

CHUNKS = [(64, 384, 384), (32, 192, 192), (32, 128, 128)]


def best_of_five(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    times = []
    for _ in range(5):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def compare(workload: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bigcell.simulate(folder, workload=workload, shape=(1, 64, 384, 384), seed=1, progress=False)
        truth = bigcell.open_movie(Path(folder, "labels.ome.zarr"))
        maps = targets(truth.read(0).astype(np.int32), truth.voxel_size[0] / truth.voxel_size[2])
    cell, neighbour = (ndimage.gaussian_filter(values, (0.5, 1, 1)) for values in maps)
    relief, mask, markers = -cell, cell > 0.09, ndimage.label(cell - neighbour**2 > 0.45)[0]
    theirs, their_time = best_of_five(lambda: watershed(relief, markers, mask=mask))
    for chunks in CHUNKS:
        lazy = [da.from_array(array, chunks) for array in (relief, markers, mask)]
        ours, our_time = best_of_five(lambda a=lazy: bigcell.watershed(a[0], a[1], mask=a[2]).compute())
        show(
            workload=workload,
            chunks=chunks,
            mvoxel_per_cpu_s=relief.size / our_time / 1e6,
            scikit_image=relief.size / their_time / 1e6,
            ratio=their_time / our_time,
            disagreeing_per_million=1e6 * float((ours != theirs)[mask].mean()),
        )


if __name__ == "__main__":
    show(cpu=cpu_name())
    compare("dense")
    compare("embryo")
