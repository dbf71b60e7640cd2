"""What a worker does with one block in each stage: read a window, call a kernel, store the result."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from bigcell.blocks.grid import BlockGrid, Box, Index, box_shape, corner, expand, intersect, relative
from bigcell.blocks.scratch import Arrays
from bigcell.segmentation import refine, survey
from bigcell.segmentation.flood import empty_graph
from bigcell.segmentation.job import FrameJob
from bigcell.segmentation.measure import Labels
from bigcell.segmentation.nodes import START, STOP, Nodes, look_up
from bigcell.segmentation.outline import draw_outlines, model_window
from bigcell.segmentation.source import Source
from bigcell.segmentation.thumbnail import ThumbnailGrid

# Most of a cut nucleus's voxels reach its seed within this, and so need no node of their own in the merge.
_FLOOD_HALO = (2, 4, 4)
_AROUND = 0.5 * np.concatenate([np.eye(3), -np.eye(3)])


def survey_block(job: FrameJob, source: Source, thumbnail: ThumbnailGrid, keep: bool, index: Index) -> Arrays:
    box = job.survey_blocks.box(index)
    channels = source.channels(job.t, box)
    for channel, voxels in channels:
        if keep and job.source.copied and voxels.any():
            job.copy_of(channel).write(index, voxels)
        if channel == source.movie.channel:
            raw = source.read(job.t, box, voxels)
    binned = survey.bin_voxels(raw, job.grid.bins)
    means, tiles = survey.describe_tiles(binned)
    if keep and means.any():
        job.binned.write(index, binned.astype(job.binned.dtype, copy=False))
        job.patches.write(index, means)
    start = corner(job.binned.grid.box(index))
    piece, piece_start = thumbnail.pool(means, start)
    return {
        "tiles": survey.sample_tiles(tiles, start, job.grid.binned_shape),
        "piece": piece,
        "start": piece_start,
        "checksum": channels.checksum(),
        **({"extremes": np.array([binned.min(), binned.max()])} if job.model.method.published else {}),
    }


def checksum_block(source: Source, t: int, blocks: BlockGrid, index: Index) -> Arrays:
    """What the survey would note of these voxels."""
    return {"checksum": source.channels(t, blocks.box(index)).checksum()}


def estimate_diameter(job: FrameJob, source: Source, thumbnail: NDArray[np.uint8], step: Index, _: Index) -> Arrays:
    """0 if there are no nuclei. A task, so that it runs where the network does."""
    from bigcell.models.devices import use_one_thread
    from bigcell.segmentation.probe import probe_diameter

    use_one_thread()
    # An array in memory is probed by the driver, which may have no GPU.
    model = replace(job.model, flips=False, device=job.model.device if source.on_disk else "cpu")
    return {"diameter": np.array(probe_diameter(source, job.t, thumbnail, step, model) or 0.0)}


def predict_block(job: FrameJob, levels: survey.Levels, index: Index) -> Arrays:
    from bigcell.models.devices import use_one_thread
    from bigcell.segmentation.predict import load_predictor  # CPU workers of the other stages need no torch
    from bigcell.segmentation.predictor import Predictor

    use_one_thread()
    predictor, core = load_predictor(job.model), job.maps.grid.box(index)
    assert isinstance(predictor, Predictor)
    window = predictor.window(core, job.grid.shape)
    if not job.binned.holds(job.grid.binned_box(window)):
        return {}
    scaled = job.grid.resample(job.binned.read(job.grid.binned_box(window)), window, levels)
    maps = predictor.predict(scaled, window, core, job.grid.noise(levels))
    if maps is not None:
        job.maps.write(index, maps)
    return {"device": np.array(predictor.name)}


def flood_block(job: FrameJob, index: Index) -> Arrays:
    thresholds, core = job.model.settings.thresholds, job.nodes.grid.box(index)
    window = expand(core, _FLOOD_HALO, job.grid.shape)
    if not job.maps.holds(window):
        return empty_graph()._asdict()
    nodes, graph = refine.flood_maps(job.maps.read(window), thresholds, core, window, job.grid.shape)
    if len(graph.nodes) > 1:
        job.nodes.write(index, nodes.astype(np.uint16 if len(graph.nodes) <= 2**16 else np.int32))
    return graph._asdict()


def split_block(job: FrameJob, index: Index) -> Arrays:
    """Try the suspects whose box starts in this block. Returns rows of (cell, part from 2, z, y, x)."""
    suspects, moved = job.notes("merged").read(index), [np.empty((0, 5), np.int64)]
    if len(cells := suspects["cells"]):
        window = tuple(map(slice, cells[:, START].min(axis=0).tolist(), cells[:, STOP].max(axis=0).tolist()))
        labels, maps = read_labels(job, "merged", window), job.maps.read(window)
        for label, box in zip(suspects["labels"], map(refine.cell_box, cells), strict=True):
            local = relative(box, window)
            parts = refine.split_in_z(maps[:, *local], labels[local] == label, job.model.settings.thresholds)
            if parts is not None:
                voxels = np.argwhere(parts > 1)
                moved.append(np.column_stack([np.full(len(voxels), label), parts[parts > 1], voxels + corner(box)]))
    return {"moved": np.concatenate(moved)}


def brightness_block(job: FrameJob, index: Index) -> Arrays:
    """The mean around each of the block's cell centres, which are given in patches."""
    centres = job.notes("centres").read(index)["centres"]
    if not len(centres):
        return {"brightness": np.empty(0, np.float32)}
    window = expand(job.patches.grid.box(index), (2, 2, 2), job.patches.grid.shape)
    means, points = job.patches.read(window), centres - corner(window)
    samples = [ndimage.map_coordinates(means, (points + step).T, order=1, mode="nearest") for step in _AROUND]
    return {"brightness": np.mean(samples, axis=0)}


def read_labels(job: FrameJob, tables: str, box: Box) -> Nodes:
    """Labels on the model's grid. Each block's note holds its own table, and the voxels that a split moved."""
    labels = np.zeros(box_shape(box), np.int32)
    for index, part, nodes in job.nodes.pieces(box):
        note = job.notes(tables).read(index)
        look_up(note["table"], nodes, labels[part])
        if "moved" in note:
            voxels = note["moved"][:, 1:] - corner(box)
            inside = ((voxels >= 0) & (voxels < labels.shape)).all(axis=1)
            labels[tuple(voxels[inside].T)] = note["moved"][inside, 0]
    return labels


def paint_block(job: FrameJob, roi: Box, masked: Source | None, tables: str, box: Box) -> Labels | None:
    """Labels of a box of the movie's own grid."""
    overlap = intersect(box, roi)
    if 0 in box_shape(overlap):
        return None
    local = relative(overlap, roi)
    window = model_window(job.grid, local)
    coarse = read_labels(job, tables, window)
    if not coarse.max():
        return None
    if job.grid.step == (1, 1, 1):
        labels = coarse.view(np.uint32)
    else:
        labels = draw_outlines(coarse, job.maps.read(window, (0,)), job.grid, local, job.model.settings.thresholds.mask)
    if masked:
        labels *= masked.allowed(job.t, local)
    return _padded(labels, overlap, box)


def light_block(job: FrameJob, roi: Box, source: Source | None, box: Box) -> NDArray[Any]:
    """Every channel of a box of the movie's own grid: from the survey's copy, or else read again."""
    overlap = intersect(box, roi)
    local = relative(overlap, roi)
    channels = [source.raw(job.t, local)] if source else [job.copy_of(c).read(local) for c in range(job.source.copied)]
    return _padded(np.stack(channels) if len(channels) > 1 else channels[0][None], overlap, box)


def _padded(values: NDArray[Any], held: Box, box: Box) -> NDArray[Any]:
    if held == box:
        return values
    widths = [(p.start, n - p.stop) for p, n in zip(relative(held, box), box_shape(box), strict=True)]
    return np.pad(values, [(0, 0)] * (values.ndim - 3) + widths)
