"""The GPU's batched path against the CPU's. Its logic runs on any device; `pytest -k cuda` picks what needs a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import balls, labels_of, lattice, photograph, segment

from bigcell.errors import BigcellError
from bigcell.methods.distance import UNIT
from bigcell.models.files import DEFAULT_MODEL, load_network
from bigcell.segmentation.batches import BatchPredictor
from bigcell.segmentation.predictor import Predictor
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import survey_volume

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
SHAPE = (21, 150, 100)


@pytest.fixture(scope="module")
def image():
    return photograph(balls(SHAPE, [(3, 10, 12), (4, 22, 14), (18, 140, 90)]) > 0)


def predictor(kind, device="cpu", dtype=torch.float32, **options):
    network = load_network(DEFAULT_MODEL).for_inference(torch.device(device), dtype)
    return kind(network, torch.device(device), dtype, **options)


def maps(predictor, image):
    return predictor.predict_volume(ModelGrid(SHAPE, (1.0, 1.0, 1.0)), *survey_volume(image, (1, 1, 1))).astype(int)


@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [("cpu", torch.float32, 2), pytest.param("cuda", torch.float16, 0.03 * UNIT, marks=needs_gpu)],
)
def test_batches_give_the_maps_of_single_passes(image, device, dtype, tolerance, flips):
    expected = maps(predictor(Predictor, flips=flips), image)
    assert expected.max() > UNIT / 2 and (expected == 0).mean() > 0.3
    assert abs(maps(predictor(BatchPredictor, device, dtype, flips=flips), image) - expected).max() <= tolerance


def test_the_batch_is_halved_until_it_fits(image, monkeypatch):
    batched, sizes, room = predictor(BatchPredictor), [], 2
    expected, forward = maps(batched, image), batched.network.forward

    def cramped(stacks):
        sizes.append(len(stacks))
        if len(stacks) > room:
            raise torch.OutOfMemoryError
        return forward(stacks)

    monkeypatch.setattr(batched.network, "forward", cramped)
    assert abs(maps(batched, image) - expected).max() <= 2
    assert sizes[0] > sizes[1] > room >= sizes[-1]
    room = 0
    with pytest.raises(BigcellError, match="too little free memory"):
        maps(batched, image)


def test_a_block_with_nothing_above_the_threshold_is_not_brought_back(image):
    assert not maps(replace(predictor(BatchPredictor), mask_threshold=1.5), image).any()


@needs_gpu
def test_cuda_finds_the_cells_that_the_cpu_finds_whatever_the_blocks(tmp_path):
    image = photograph(balls((40, 160, 160), lattice((40, 160, 160))) > 0)
    options = [{"device": "cpu"}, {"device": "cuda"}, {"device": "cuda", "block": (8, 64, 64), "workers": 4}]
    results = [segment(image, tmp_path / str(i), **chosen) for i, chosen in enumerate(options)]
    cpu, whole, cut = map(labels_of, results)
    assert results[1].run["stages"]["segment"]["chosen"]["devices"] == ["cuda float16"]
    assert cpu.max() == whole.max() == cut.max()
    assert ((cpu > 0) == (whole > 0)).mean() > 0.995
    assert (cut == whole)[(cut > 0) | (whole > 0)].mean() >= 0.9999


@needs_gpu
def test_cuda_survives_real_shortage_of_memory(image):
    batched = predictor(BatchPredictor, "cuda", torch.float16)
    large = np.tile(image, (2, 7, 10))
    grid, surveyed = ModelGrid(large.shape, (1.0, 1.0, 1.0)), survey_volume(large, (1, 1, 1))
    torch.cuda.reset_peak_memory_stats()
    expected, pixels = batched.predict_volume(grid, *surveyed).astype(int), batched.batch.pixels
    limit = 0.8 * torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert abs(batched.predict_volume(grid, *surveyed) - expected).max() <= 0.03 * UNIT
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert batched.batch.pixels < pixels
