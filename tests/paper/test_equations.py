"""Each part of the published method, on cases whose answers are known."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bigcell.blocks.grid import BlockGrid
from bigcell.tracking.paper.costs import gamma, link_costs, split_condition, split_costs, track_events
from bigcell.tracking.paper.medians import median_positions
from bigcell.tracking.paper.movement import peak_shift


def test_equation_5_is_the_distance_from_the_estimate():
    assert link_costs(np.array([1, 1, 1]), np.array([[1, 4, 5], [3, 4, 7], [1, 1, 1]])).tolist() == [5, 7, 0]


def test_equation_7_is_the_distance_to_the_midpoint_or_ten_disappearances():
    pairs = np.array([[[0, 0, 4], [0, 6, 4]]] * 2)
    assert split_costs(np.zeros(3), pairs, np.array([True, False]), 150).tolist() == [5, 1500]


@pytest.mark.parametrize(
    ("volumes", "apart", "dimensions", "expected"),
    [
        ((500, 500), 10, 3, True),
        ((300, 600), 10, 3, False),  # alpha
        ((600, 300), 10, 3, False),
        ((600, 301), 10, 3, True),
        ((600, 600), 10, 3, False),  # beta
        ((600, 599), 10, 3, True),
        ((500, 500), 20, 3, False),  # gamma
        ((500, 500), 19.9, 3, True),
        ((500, 500), 63.2, 2, True),
        ((500, 500), 63.3, 2, False),
    ],
)
def test_equation_8_for_a_mother_of_1000_voxels(volumes, apart, dimensions, expected):
    positions = np.array([[[0, 0, 0], [0, 0, apart]]])
    assert split_condition(1000, positions, np.array([volumes]), dimensions).tolist() == [expected]


def test_gamma_is_twice_the_root_of_the_volume():
    assert (gamma(1000, 3), gamma(400, 2)) == (20, 40)


@given(st.integers(0, 2**32))
def test_a_track_has_every_event_that_is_no_dearer_than_disappearing(seed):
    rng = np.random.default_rng(seed)
    positions, volumes = rng.uniform(-15, 15, (12, 3)), rng.integers(200, 900, 12).astype(float)
    pairs = np.array(list(combinations(range(12), 2)))
    splits = split_costs(np.zeros(3), positions[pairs], split_condition(1000, positions[pairs], volumes[pairs], 3), 18)
    every = dict(zip(map(tuple, pairs.tolist()), splits, strict=True))
    every |= {(n, -1): np.linalg.norm(position) for n, position in enumerate(positions)}
    rows, costs = track_events(np.zeros(3), 1000, positions, volumes, 3, 18)
    found = dict(zip(map(tuple, rows.tolist()), costs, strict=True))
    assert found == pytest.approx({event: cost for event, cost in every.items() if cost <= 18})


@pytest.mark.parametrize(("shape", "moved"), [((24, 40, 37), (2, -5, 7)), ((1, 60, 51), (0, 9, -4))])
def test_the_shift_is_the_peak_of_the_phase_correlation(shape, moved):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random(np.add(shape, 20)), 0.7) + 5
    before, after = (
        texture[*(slice(a, a + n) for a, n in zip(at, shape, strict=True))] for at in 10 - np.outer([0, 1], moved)
    )
    assert tuple(peak_shift(before, after)) == moved
    assert tuple(peak_shift(before * 1e30, np.where(after == after.max(), np.nan, after - after.mean()))) == moved
    assert not peak_shift(before, np.full(shape, 7)).any()


@given(st.integers(0, 2**32), st.tuples(*[st.integers(1, 9)] * 3))
def test_medians_from_blocks_are_those_of_the_whole_masks(seed, block):
    labels = np.random.default_rng(seed).integers(0, 30, (3, 7, 8))
    labels = np.unique(labels, return_inverse=True)[1].astype(np.uint32)
    masks = [np.argwhere(labels == label) for label in range(1, labels.max() + 1)]
    bounds, grid = np.array([[*m.min(axis=0), *m.max(axis=0)] for m in masks]), BlockGrid(labels.shape, block)
    blocks = ((box, labels[box].copy()) for box in map(grid.box, grid.indices()))
    np.testing.assert_array_equal(median_positions(blocks, bounds), [np.median(mask, axis=0) for mask in masks])
