"""The fast paths, each against a plain reference."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import balls
from scipy import ndimage
from skimage.measure import block_reduce

from bigcell.blocks.grid import BlockGrid, box_shape, fit_block, relative, whole
from bigcell.methods import distance
from bigcell.models.files import DEFAULT_MODEL, load_network
from bigcell.models.settings import Thresholds
from bigcell.segmentation.outline import draw_outlines, model_window
from bigcell.segmentation.predictor import Predictor
from bigcell.segmentation.refine import label_volume
from bigcell.segmentation.scale import ModelGrid
from bigcell.segmentation.survey import Levels, bin_voxels

seeds = st.integers(0, 2**32)


@settings(max_examples=20)
@given(seeds)
def test_binning_is_the_mean(seed):
    rng = np.random.default_rng(seed)
    shape, bins = rng.integers(1, 30, 3), tuple((2 ** rng.integers(0, 3, 3)).tolist())
    ramp = np.tensordot(rng.integers(1, 9, 3), np.indices(shape), 1).astype(np.uint16)
    padded = np.pad(ramp, [(0, -n % b) for n, b in zip(shape, bins, strict=True)], mode="edge")
    found, expected = bin_voxels(ramp, bins), block_reduce(padded, bins, np.mean)
    # The last patches may be too small to tell a ramp's top from a spike.
    inner = np.s_[:, : found.shape[1] // 4 * 4, : found.shape[2] // 4 * 4]
    assert found.shape == expected.shape
    np.testing.assert_allclose(found[inner], expected[inner], rtol=1e-6)


@settings(max_examples=20)
@given(seeds)
def test_enlarging_is_linear_interpolation(seed):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(2, 12, 3), np.float32)
    grid = ModelGrid(image.shape, (1.0, *rng.uniform(0.3, 1, 2)))
    coordinates = (np.indices(grid.shape) + 0.5) * np.reshape(grid.step, (3, 1, 1, 1)) - 0.5
    expected = ndimage.map_coordinates(image, coordinates, order=1, mode="nearest")
    np.testing.assert_allclose(grid.resample_volume(image, Levels(0, 2, 0)), expected / 2, atol=1e-5)


@settings(max_examples=25)
@given(seeds)
def test_outlines_follow_the_interpolated_distance_in_any_blocks(seed):
    rng = np.random.default_rng(seed)
    grid = ModelGrid(tuple(rng.integers(4, 30, 3).tolist()), tuple(rng.choice([0.7, 1, 2, 2.6], 3).tolist()))
    depth = (rng.random(grid.shape) * 0.3 * distance.UNIT).astype(np.int16)
    labels = (rng.integers(1, 4, grid.shape) * (depth > 0.1 * distance.UNIT)).astype(np.int32)

    def draw(box):
        window = model_window(grid, box)
        return draw_outlines(labels[window].copy(), depth[window].copy(), grid, box, 0.1)

    result = draw(whole(grid.input_shape))
    coordinates = np.meshgrid(
        *(grid.model_coordinates(a, np.arange(n)) for a, n in enumerate(grid.input_shape)), indexing="ij"
    )
    level = ndimage.map_coordinates(np.minimum(depth / distance.UNIT, 0.2), coordinates, order=1, mode="nearest")
    clear = np.abs(level - 0.1) > 1e-4
    np.testing.assert_array_equal((result > 0)[clear], (level > 0.1)[clear])
    blocks = BlockGrid(grid.input_shape, tuple(rng.integers(3, 12, 3).tolist()))
    for box in map(blocks.box, blocks.indices()):
        np.testing.assert_array_equal(draw(box), result[box])


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))],
)
def test_a_block_with_its_halo_equals_the_plain_network_on_the_whole_frame(device):
    network, shape = load_network(DEFAULT_MODEL).eval(), (2, 208, 208)
    predictor = Predictor(
        network.for_inference(torch.device(device), torch.float32), torch.device(device), torch.float32
    )
    everything, core = predictor.window(whole(shape), shape), (slice(0, 2), slice(64, 112), slice(96, 144))
    noise = np.random.default_rng(0).normal(size=box_shape(everything))
    scaled = (12 * ndimage.gaussian_filter(noise, (1, 3, 3))).astype(np.float32)
    window = predictor.window(core, shape)

    maps = predictor.predict(scaled[relative(window, everything)].copy(), window, core, 0) / distance.UNIT

    with torch.no_grad():
        plain = network(distance.network_input(torch.from_numpy(scaled))[None])[0].numpy()
    smooth = ndimage.convolve(plain, np.array([[[[0, 1, 0], [1, 4, 1], [0, 1, 0]]]]) / 8)
    assert maps.max() > 0.3
    expected = smooth[(slice(None), slice(None), *relative(core, everything)[1:])]
    np.testing.assert_allclose(maps, expected, atol=2e-4 if device == "cpu" else 5e-3)


def test_targets_of_a_lone_ball_and_of_two_that_touch():
    labels = balls((9, 20, 60), [(4, 10, 8), (4, 10, 30), (4, 10, 42)]).astype(np.int32)
    cell, neighbour = distance.targets(labels, z_step=2)
    assert cell[4, 10, 8] == 1 and not cell[labels == 0].any() and cell[labels > 0].min() > 0.1
    assert not neighbour[labels == 1].any()
    assert neighbour[4, 10, 35] == neighbour[4, 10, 36] == 1 and neighbour[4, 10, 27] == 0


def test_nuclei_merged_in_z_are_split_and_debris_is_dropped():
    centres = [(5, 10, 10), (5, 10, 30), (5, 30, 10), (5, 30, 30), (11, 30, 30)]
    truth = balls((18, 40, 50), centres).astype(np.int32)
    maps = distance.targets(truth, z_step=2)
    maps[1] = 0
    maps[0, 5:12, 29:32, 29:32] = maps[0, 5:12, 29:32, 29:32].clip(0.52)  # a bridge between the last two seeds
    maps[0, 14, 5:7, 44:46] = 0.9  # a speck
    maps[0, 12:17, 8:16, 8:16] = 0.5  # a ghost
    stored, thresholds = (maps * distance.UNIT).astype(np.int16), Thresholds(seed=0.45, split=4 / 3)

    labels = label_volume(stored, thresholds)

    assert sorted(labels[centre] for centre in centres) == [1, 2, 3, 4, 5] and labels.max() == 5
    assert label_volume(stored, replace(thresholds, split=9)).max() == 4
    assert label_volume(stored, replace(thresholds, debris=0)).max() == 6
    assert label_volume(stored, replace(thresholds, peak=0)).max() == 6


def test_default_blocks_do_not_grow_with_the_frame():
    for shape in [(1024, 2048, 2048), (10000, 20000, 20000), (1, 100000, 100000)]:
        block = fit_block(shape, (2, 16, 16), 2**24, 1024)
        assert 2**19 < np.prod(block) <= 2**24
