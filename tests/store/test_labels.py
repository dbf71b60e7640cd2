"""Our shards against zarr's reading and writing of them."""

import numpy as np
import pytest
import zarr

from bigcell.blocks.grid import BlockGrid
from bigcell.errors import BigcellError
from bigcell.store import labels as label_store
from bigcell.store.labels import LabelStore


@pytest.fixture(params=range(6))
def case(request, tmp_path, monkeypatch):
    monkeypatch.setattr(label_store, "_LABEL_CHUNK", (2, 4, 6))
    monkeypatch.setattr(label_store, "SHARD_VOXELS", 600)
    monkeypatch.setattr(label_store, "_SHARD_DEPTH", 4)
    rng = np.random.default_rng(request.param)
    shape = tuple(rng.integers(2, (12, 40, 40)).tolist())
    labels = (rng.integers(2**32, size=shape) * (rng.random(shape) < 0.02)).astype(np.uint32)
    return rng, labels, LabelStore.create(tmp_path / "labels", (2, *shape), (1, 1, 1), True)


def test_zarr_reads_what_is_written_and_changed(case):
    rng, labels, store = case
    shards = BlockGrid(labels.shape, store.shard(0))
    for index in shards.indices():
        store.write_shard(1, 0, index, labels[shards.box(index)])
    changed = rng.random(labels.shape) < 0.01
    labels[changed] = rng.integers(3, size=changed.sum())
    store.set_voxels(1, np.argwhere(changed), labels[changed])
    np.testing.assert_array_equal(store.levels[0][:], [0 * labels, labels])
    np.testing.assert_array_equal(store.levels[1][1], (labels * changed)[::2, ::2, ::2])


def test_any_box_of_what_zarr_wrote_is_read(case):
    rng, labels, store = case
    zarr.open_array(store.path / "0", mode="r+")[1] = labels
    for _ in range(30):
        box = tuple(slice(*sorted(rng.integers(n + 3, size=2).tolist())) for n in labels.shape)
        np.testing.assert_array_equal(store.read(1, box), labels[box])


def test_a_shard_that_is_cut_short_is_named(tmp_path):
    store = LabelStore.create(tmp_path / "labels", (1, 4, 8, 8), (1, 1, 1), True)
    store.write_shard(0, 0, (0, 0, 0), np.ones((4, 8, 8), np.uint32))
    path = tmp_path / "labels" / "0" / "c" / "0" / "0" / "0" / "0"
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(BigcellError, match="is damaged"):
        store.read(0)
