"""Many labels, shards and huge movies. benchmarks/memory.py has their times and sizes."""

import numpy as np
import pytest
import zarr
from scenes import VOXEL, balls, labels_of, lattice, photograph, segment
from scipy import ndimage

import bigcell
from bigcell.segmentation import tasks
from bigcell.store import labels as label_store
from bigcell.store.labels import LabelStore

SHAPE = (21, 75, 101)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(label_store, "_LABEL_CHUNK", (4, 16, 16))
    monkeypatch.setattr(label_store, "SHARD_VOXELS", 8 * 32 * 32)
    monkeypatch.setattr(label_store, "_SHARD_DEPTH", 8)


@pytest.mark.parametrize("diameter", [6, 4.5])
def test_blocks_that_cut_across_shards_give_the_serial_result(tmp_path, request, diameter):
    image = photograph(balls(SHAPE, lattice(SHAPE)) > 0)
    serial = segment(image, tmp_path / "serial", workers=1, diameter=diameter)
    request.getfixturevalue("small_shards")
    result = segment(image, tmp_path / "many", workers=8, block=(6, 48, 80), diameter=diameter)
    labels, store = labels_of(result)[0], LabelStore.open(result.labels_path)
    assert 10 < len(list(result.labels_path.glob("0/c/*/*/*/*"))) < store.levels[0].nchunks / 4
    np.testing.assert_array_equal(labels, labels_of(serial)[0])
    np.testing.assert_array_equal(store.read(0, level=1), labels[:, ::2, ::2])
    assert result.cells.equals(serial.cells)


@pytest.mark.parametrize("channels", [1, 3])
def test_every_channel_is_measured_across_shards_and_inside_a_region(tmp_path, small_shards, channels, monkeypatch):
    monkeypatch.setattr("bigcell.pipeline.segmenting.LARGEST_COPY", 0)  # so one channel is read again, and three copied
    image = np.random.default_rng(0).integers(0, 999, (channels, *SHAPE), np.uint16)
    image[0] = photograph(balls(SHAPE, lattice(SHAPE)) > 0)
    zarr.create_array(tmp_path / "a.zarr", data=image, chunks=(1, 4, 16, 16), dimension_names=list("czyx"))
    options = {"voxel_size": VOXEL, "diameter": 6, "channel": 0, "roi": "2:,5:70,9:", "progress": False}
    result = bigcell.segment(tmp_path / "a.zarr", tmp_path / "out", **options)
    labels, cells = labels_of(result)[0], result.cells
    for c, voxels in enumerate(image):
        for name, measure in {"sum": ndimage.sum_labels, "max": ndimage.maximum, "mean": ndimage.mean}.items():
            np.testing.assert_allclose(cells[f"{name}_c{c}"], measure(voxels, labels, cells["label"]), rtol=1e-6)
    boxes = [[end for part in box for end in (part.start, part.stop - 1)] for box in ndimage.find_objects(labels)]
    np.testing.assert_allclose(
        cells[[f"{a}_{end}" for a in "zyx" for end in ("min", "max")]], boxes * np.repeat(VOXEL, 2)
    )


def test_another_tools_labels_keep_their_order_across_blocks_and_shards(tmp_path, small_shards):
    """More labels than 16 bits hold, with values past 32."""
    values = np.random.default_rng(0).permutation(np.prod(SHAPE)).reshape(SHAPE)[:, :, ::2].repeat(2, axis=2) * 2**20
    result = bigcell.track(values, tmp_path, voxel_size=VOXEL, axes="ZYX", block=(7, 75, 101), progress=False)
    ranks = np.unique(np.append(values, 0), return_inverse=True)[1][:-1].reshape(values.shape)
    assert ranks.max() > 2**16
    np.testing.assert_array_equal(labels_of(result)[0], ranks)


def test_work_on_a_huge_movie_starts_at_once_and_in_a_small_window(tmp_path, monkeypatch):
    shape, begun = (1000, 1024, 2048, 2048), []
    zarr.create_array(tmp_path / "a.zarr", shape=shape, chunks=(1, 64, 256, 256), dtype="u2", dimension_names="tzyx")
    survey = tasks.survey_block

    def surveying(job, *arguments):
        if job.grid.input_shape == shape[1:]:
            begun.append(job.t)
            raise KeyboardInterrupt
        return survey(job, *arguments)

    monkeypatch.setattr(tasks, "survey_block", surveying)
    with pytest.raises(KeyboardInterrupt):
        bigcell.run(tmp_path / "a.zarr", tmp_path / "out", voxel_size=VOXEL, workers=2, progress=False)
    assert begun in ([0], [0, 0])
    assert len(list((tmp_path / "out").rglob("*"))) < 50
