from dataclasses import replace

import numpy as np
import pytest
from scenes import labels_of, segment

from bigcell.methods import distance
from bigcell.models.files import DEFAULT_MODEL, load_network, read_settings, save_model
from bigcell.models.settings import Thresholds
from bigcell.segmentation import tasks
from bigcell.segmentation.refine import label_volume
from bigcell.simulation.variety import random_volume


@pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")
def test_from_the_same_maps_any_blocks_and_workers_give_identical_labels(tmp_path, monkeypatch):
    image, truth, _ = random_volume(np.random.default_rng(6), (30, 70, 70), 12)
    maps = distance.targets(truth.astype(np.int32), 2)
    # No neighbour distance, and a flatter cell distance: many nuclei merge, and some are split again.
    maps = np.stack([maps[0] ** 0.5 + np.random.default_rng(0).normal(0, 0.01, truth.shape), 0 * maps[1]])
    maps = (maps * distance.UNIT).astype(np.int16)

    def predict(job, levels, index):
        job.maps.write(index, maps[(slice(None), *job.maps.grid.box(index))])
        return {}

    monkeypatch.setattr(tasks, "predict_block", predict)
    settings = replace(read_settings(DEFAULT_MODEL), thresholds=Thresholds(seed=0.6))
    save_model(tmp_path / "model", load_network(DEFAULT_MODEL), settings)
    expected = label_volume(maps, settings.thresholds)
    assert label_volume(maps, replace(settings.thresholds, split=99)).max() < expected.max()
    for workers, block in enumerate([None, (7, 23, 31), (4, 70, 16)], start=1):
        result = segment(image, tmp_path / str(workers), model=tmp_path / "model", block=block, workers=workers)
        np.testing.assert_array_equal(labels_of(result)[0], expected)
