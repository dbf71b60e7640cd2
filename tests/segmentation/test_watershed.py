from itertools import pairwise

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.segmentation import watershed as queue_watershed

import bigcell
from bigcell.blocks.grid import BlockGrid, expand
from bigcell.methods import distance
from bigcell.segmentation.flood import flood_block
from bigcell.segmentation.merge import merge_blocks
from bigcell.segmentation.nodes import VOLUME
from bigcell.simulation.variety import random_volume


def serial_watershed(image, markers, mask, united=None):
    """The rule, word for word: Kruskal over voxels. Voxels with one value in `united` start out joined."""
    rank = {v: (image[v], v) for v in np.ndindex(image.shape) if mask[v]}
    edges = []
    for voxel in rank:
        for axis in range(image.ndim):
            other = tuple(c + (a == axis) for a, c in enumerate(voxel))
            if other in rank:
                free = united is None or not united[voxel] or united[voxel] != united[other]
                edges.append((free, max(rank[voxel], rank[other]), min(rank[voxel], rank[other])))
    parent = {voxel: voxel for voxel in rank}

    def root(voxel):
        while parent[voxel] != voxel:
            voxel = parent[voxel]
        return voxel

    for _, (_, a), (_, b) in sorted(edges):
        a, b = root(a), root(b)
        if not markers[a]:
            parent[a] = b
        elif not markers[b]:
            parent[b] = a
    result = np.zeros_like(markers)
    for voxel in rank:
        result[voxel] = markers[root(voxel)]
    return result


def random_chunks(shape, rng):
    """Uneven, often one voxel thin, and sometimes of no length."""
    cuts = (np.sort(rng.integers(0, n + 1, rng.integers(0, 4))).tolist() for n in shape)
    return tuple(tuple(b - a for a, b in pairwise([0, *c, n])) for c, n in zip(cuts, shape, strict=True))


def random_relief(shape, rng):
    smooth = ndimage.gaussian_filter(rng.random(shape), rng.choice([0, 1]))
    levels = rng.choice([1, 3, 1000])  # few levels make plateaus
    return np.floor(smooth * levels).astype(np.int16), rng.random(shape) < rng.choice([0.6, 0.9, 1.1])


@settings(max_examples=120)
@given(st.integers(0, 2**32), st.sampled_from([2, 3]))
def test_any_chunking_equals_the_serial_rule(seed, ndim):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 20 if ndim == 2 else 10, ndim).tolist())
    image, mask = random_relief(shape, rng)
    mask[: rng.integers(0, shape[0])] &= rng.random() < 0.7  # whole chunks with nothing in them
    markers = (rng.integers(1, 5, shape) * (rng.random(shape) < rng.choice([0.01, 0.05, 0.4]))).astype("i4")
    lazy = [da.from_array(array, random_chunks(shape, rng)) for array in (image, markers, mask)]

    result = bigcell.watershed(lazy[0], lazy[1], mask=lazy[2])

    assert result.chunks == lazy[0].chunks
    np.testing.assert_array_equal(result.compute(scheduler="sync"), serial_watershed(image, markers, mask))


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_seeds_are_united_sized_and_numbered_over_the_whole_frame(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 11, 3).tolist())
    relief, mask = random_relief(shape, rng)
    seeds = (rng.random(shape) < rng.choice([0.1, 0.25])) & mask
    pieces, _ = ndimage.label(seeds)
    large = seeds & (np.bincount(pieces.ravel())[pieces] >= 3)
    expected = serial_watershed(relief, ndimage.label(large)[0], mask, united=pieces)

    grid, halo = BlockGrid(shape, tuple(rng.integers(1, 8, 3).tolist())), rng.integers(1, 4, 3)
    flooded = {}
    for index in grid.indices():
        window = expand(grid.box(index), halo, shape)
        arrays = relief[window], mask[window], seeds[window].astype(np.uint8)
        flooded[index] = flood_block(*arrays, grid.box(index), window, shape, smallest_seed=3)
    merged = merge_blocks(flooded, lambda index: flooded[index][1], smallest_seed=3)
    result = np.zeros(shape, int)
    for index, (nodes, _) in flooded.items():
        result[grid.box(index)] = merged.tables[index][nodes]

    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(merged.cells[1:, VOLUME], np.bincount(expected.ravel())[1:])


def test_agrees_with_scikit_image_on_nucleus_maps():
    _, labels, z_step = random_volume(np.random.default_rng(6), (40, 160, 160), 12)
    cell = ndimage.gaussian_filter(distance.targets(labels.astype(np.int32), z_step)[0], (0.4, 0.8, 0.8))
    mask, markers = cell > 0.09, ndimage.label(cell > 0.5)[0]
    assert markers.max() > 300

    ours = bigcell.watershed(da.from_array(-cell, (16, 50, 70)), markers, mask=mask).compute()

    assert (ours == queue_watershed(-cell, markers, mask=mask))[mask].mean() >= 0.9999


def test_nan_is_outside_the_mask_and_inputs_are_untouched():
    image, markers = np.array([[0, 1, np.nan, 2, 0]], np.float32), np.array([[7, 0, 0, 0, 0]], np.int32)
    assert bigcell.watershed(image, markers).compute().tolist() == [[7, 7, 0, 0, 0]]
    assert markers.tolist() == [[7, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("image", "markers", "message"),
    [
        (np.zeros((2, 2)), np.zeros((2, 3), int), r"\(2, 3\).*\(2, 2\)"),
        (np.zeros((2, 2)), np.zeros((2, 2)), "integers"),
        (np.zeros((2,) * 4), np.zeros((2,) * 4, int), "2 or 3 axes"),
    ],
)
def test_bad_arguments_are_named(image, markers, message):
    with pytest.raises(ValueError, match=message):
        bigcell.watershed(image, markers)
