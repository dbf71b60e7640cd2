"""Writes a simulated movie and its truth, block by block."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

from bigcell.blocks.grid import BlockGrid, Index, behind, fit_block
from bigcell.blocks.scratch import Arrays
from bigcell.blocks.workers import start_workers
from bigcell.errors import InputError
from bigcell.movie.points import read_points
from bigcell.progress import progress_bar
from bigcell.settings import SimulationSettings
from bigcell.simulation.lineage import lineage_cells, stage_lineage
from bigcell.simulation.nuclei import shape_nuclei
from bigcell.simulation.population import Cells, develop
from bigcell.simulation.render import Scene, render
from bigcell.simulation.workloads import WORKLOADS, Workload
from bigcell.store.labels import CHUNK, create_multiscale

MOVIE, LABELS, TRUTH = "movie.ome.zarr", "labels.ome.zarr", "truth.csv"
_BLOCK_VOXELS = 2**23
_MOST_FRAME_VOXELS = 2**36  # a frame's cells are all in memory, at about a byte per voxel


def write_simulation(dest: Path, settings: SimulationSettings, progress: bool) -> None:
    workload, frames = _cast(settings)
    if dest.is_file() or (dest.is_dir() and any(dest.iterdir())):
        raise InputError(f"{dest} is not empty. Give a new or empty folder.")
    shape, z_step = workload.shape[1:], workload.optics.z_step
    if math.prod(shape) > _MOST_FRAME_VOXELS:
        raise InputError(f"A frame of {shape} is past the simulator's limit of 68 billion voxels. Lower --shape.")
    image, labels = (
        create_multiscale(dest / name, workload.shape, workload.voxel_size, True, dtype, CHUNK, [(1, 1, 1)], extra)[0]
        for name, dtype, extra in ((MOVIE, np.uint16, {}), (LABELS, np.uint32, {"image-label": {}}))
    )
    blocks = BlockGrid(shape, fit_block(shape, image.chunks[1:], _BLOCK_VOXELS, 512))
    with (
        start_workers(settings.workers) as workers,
        progress_bar("simulate", math.prod(workload.shape), "voxel", progress) as bar,
        (dest / TRUTH).open("w", newline="") as table,
    ):
        for t, cells in enumerate(frames):
            nuclei = shape_nuclei(cells, workload.specimen, np.multiply(shape, (z_step, 1, 1)))
            scene = Scene(nuclei, nuclei[:0], workload.specimen, workload.optics, shape)
            task = partial(_render_block, scene, image, labels, blocks, t, settings.seed)
            workers.run(task, blocks, None, lambda share: bar.update(int(share * math.prod(shape))))
            _truth(cells, t, workload).to_csv(table, header=t == 0, index=False, float_format="%.4f")


def _cast(settings: SimulationSettings) -> tuple[Workload, Iterable[Cells]]:
    if settings.workload not in WORKLOADS:
        raise InputError(f"There is no workload {settings.workload!r}. Give --workload {' or '.join(WORKLOADS)}.")
    workload, rng = WORKLOADS[settings.workload], np.random.default_rng(settings.seed)
    z_step = workload.optics.z_step
    if settings.lineage is None:
        if settings.frames:
            raise InputError("--frames picks from a --lineage. Without one, give the number of frames in --shape.")
        workload = replace(workload, shape=settings.shape or workload.shape)
        extent = np.multiply(workload.shape[1:], (z_step, 1.0, 1.0))
        return workload, develop(workload.specimen, extent, workload.shape[0], rng)
    if settings.shape:
        raise InputError("The shape follows from --lineage. Leave out --shape.")
    points = read_points(settings.lineage, with_parents=True, frames=settings.frames)
    if points.empty:
        raise InputError(f"{settings.lineage} has no cells in those frames. Check --frames.")
    staging = stage_lineage(points, workload.specimen.diameter, z_step)
    return replace(workload, pixel_size=staging.pixel_size, shape=staging.shape), lineage_cells(staging, z_step, rng)


def _render_block(
    scene: Scene, image: zarr.Array, labels: zarr.Array, blocks: BlockGrid, t: int, seed: int, index: Index
) -> Arrays:
    box = blocks.box(index)
    image[behind(t, box)], labels[behind(t, box)] = render(scene, box, np.random.default_rng([seed, t, *index]))
    return {}


def _truth(cells: Cells, t: int, workload: Workload) -> pd.DataFrame:
    # A plane lies in the middle of its slab, and positions count from the first plane.
    positions = (cells.centres - (workload.optics.z_step / 2, 0, 0)) * workload.pixel_size
    return pd.DataFrame(
        {
            "id": cells.ids,
            "t": t,
            "label": np.arange(1, len(cells.ids) + 1),
            **dict(zip("zyx", positions.T, strict=True)),
            "radius": cells.radii * workload.pixel_size,
            "parent": cells.parents,
        }
    )
