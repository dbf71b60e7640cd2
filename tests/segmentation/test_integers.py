"""The network in 8-bit integers against the same in floats."""

import numpy as np
import pytest
import torch

from bigcell.blocks.grid import relative, whole
from bigcell.methods.distance import UNIT
from bigcell.models import integers
from bigcell.models.files import DEFAULT_MODEL, load_network
from bigcell.models.settings import ModelSettings
from bigcell.segmentation.predict import make_predictor
from bigcell.segmentation.predictor import Predictor
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import survey_volume
from bigcell.simulation.variety import random_volume

pytestmark = pytest.mark.skipif(not integers.supported(), reason="needs an x86 processor with AVX2")
SHAPE = (8, 160, 160)
GRID = ModelGrid(SHAPE, (1.0, 1.0, 1.0))


@pytest.mark.parametrize(("seed", "flips"), [(0, False), (1, False), (2, False), (3, True)])
def test_the_maps_stay_within_a_fiftieth(seed, flips):
    surveyed = survey_volume(random_volume(np.random.default_rng(seed), SHAPE, 12)[0], (1, 1, 1))
    network, cpu = load_network(DEFAULT_MODEL), torch.device("cpu")
    exact = Predictor(network.for_inference(cpu, torch.float32), cpu, torch.float32, flips).predict_volume(
        GRID, *surveyed
    )
    predictor = make_predictor(network, ModelSettings(), "cpu", flips)
    assert predictor.name == "cpu uint8"
    errors = (predictor.predict_volume(GRID, *surveyed) / UNIT - exact / UNIT)[:, exact[0] > 0.1 * UNIT]
    assert errors.size > 1000 and np.sqrt(np.mean(errors**2)) < 0.02


def test_a_block_gets_the_very_maps_of_the_whole_frame():
    surveyed = survey_volume(random_volume(np.random.default_rng(0), SHAPE, 12)[0], (1, 1, 1))
    predictor, core = (
        make_predictor(load_network(DEFAULT_MODEL), ModelSettings(), "cpu"),
        (slice(2, 6), slice(48, 112), slice(64, 96)),
    )
    window = predictor.window(core, SHAPE)
    block = predictor.predict(GRID.resample_volume(*surveyed, window), window, core, GRID.noise(surveyed[1]))
    assert block.max() > UNIT / 2
    np.testing.assert_array_equal(block, predictor.predict_volume(GRID, *surveyed)[:, *relative(core, whole(SHAPE))])
