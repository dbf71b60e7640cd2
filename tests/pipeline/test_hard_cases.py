"""Inputs that have broken other tools."""

import numpy as np
import pytest
from scenes import (
    DIAMETER,
    assert_finds,
    assert_same_cells,
    balls,
    command,
    labels_of,
    lattice,
    photograph,
    save_stack,
    segment,
)
from scipy import ndimage

import bigcell

SHAPE = (27, 90, 90)
nothing_found = pytest.mark.filterwarnings("ignore:No nuclei were found")


@pytest.fixture(scope="module")
def truth():
    return balls(SHAPE, lattice(SHAPE))


@pytest.mark.parametrize(
    ("shape", "centres"),
    [
        ((32, 96, 96), [(15.5, 12, 12), (15.5, 31.5, 80), (15.5, 63.5, 31.5), (6, 63.5, 63.5)]),
        ((1, 96, 96), [(0, 31.5, 12), (0, 63.5, 63.5), (0, 12, 63.5)]),
    ],
)
def test_balls_on_faces_edges_and_corners_get_one_label_each(tmp_path, shape, centres):
    truth = balls(shape, centres)
    image = photograph(truth > 0)
    cut = labels_of(segment(image, tmp_path / "cut", block=(16, 32, 32)))[0]
    assert_finds(cut, truth)
    assert_same_cells(cut, labels_of(segment(image, tmp_path / "whole"))[0])


def test_dim_sparse_half_beside_bright_dense_half_in_1_8_and_27_blocks(tmp_path):
    shape = (36, 96, 96)
    dense, sparse = lattice((36, 96, 48), (7, 13, 13)), lattice((36, 96, 36), (16, 40, 36)) + np.array([0, 0, 58])
    truth = balls(shape, [*dense, *sparse])
    image = photograph((truth > 0) * np.where(truth > len(dense), 0.1, 1), brightness=2000)
    whole, *cut = (labels_of(segment(image, tmp_path / str(n), block=np.divide(shape, n)))[0] for n in (1, 2, 3))
    assert_finds(whole, truth, iou=0.6)
    for labels in cut:
        assert_same_cells(labels, whole)


@nothing_found
@pytest.mark.parametrize("diameter", [DIAMETER, None])
@pytest.mark.parametrize("depth", [1, 20])
def test_frames_of_noise_a_constant_or_zeros_have_no_cells(tmp_path, depth, diameter):
    shape = (depth, 150, 150)
    noise = photograph(np.zeros(shape))
    padded = np.where(np.indices(shape).sum(axis=0) > 170, 0, noise)
    smooth = ndimage.gaussian_filter(noise, (0, 0.8, 0.8))
    movie = np.stack([noise, np.full(shape, 700), np.zeros(shape), padded, smooth]).astype(np.uint16)
    result = segment(movie, tmp_path, diameter=diameter)
    assert not labels_of(result).any()
    assert result.cells.empty
    assert {"id", "t", "label", "z", "y", "x", "volume", "parent", "track"} <= set(result.cells)


def test_no_cells_along_zero_padding(tmp_path, truth):
    padding = ((6, 3), (37, 50), (21, 70))
    image = np.pad(photograph(truth > 0) + 2000, padding)
    assert_finds(labels_of(segment(image, tmp_path, block=(16, 32, 32)))[0], np.pad(truth, padding))


def test_a_lone_dim_nucleus_in_a_large_frame_is_not_skipped(tmp_path):
    truth = balls((24, 300, 300), [(12, 200, 77)])
    assert_finds(labels_of(segment(photograph(truth > 0, brightness=6), tmp_path))[0], truth, iou=0.5)


@pytest.mark.parametrize("fault", ["hot pixels", "saturation", "NaN"])
def test_camera_faults_change_no_nucleus(tmp_path, truth, fault):
    image = photograph(truth > 0)
    spots = tuple(np.random.default_rng(1).integers(n, size=60) for n in SHAPE)
    if fault == "hot pixels":
        image[spots] = 65535
    elif fault == "saturation":
        image = image.clip(0, 400)
    else:
        image = image.astype(np.float32)
        image[spots] = np.nan
        image[:, :2] = np.nan
    result = segment(image, tmp_path)
    assert_finds(labels_of(result)[0], truth, iou=0.65)
    assert result.cells[["z", "y", "x", "volume"]].notna().all(axis=None)


def test_anisotropic_balls_are_solid_with_right_volumes_from_command_and_python(tmp_path):
    voxel, shape = (2, 0.325, 0.325), (20, 160, 160)
    centres = np.array([(5.3, 40, 40), (9.5, 110, 50), (14, 70, 120)])
    truth = balls(shape, centres, radius=5, voxel=voxel)
    image = photograph(truth > 0)
    result = segment(image, tmp_path / "python", voxel_size=voxel, diameter=10)
    assert (
        command("segment", save_stack(tmp_path / "a.tif", image, voxel=voxel), tmp_path / "cli", "--diameter", 10) == 0
    )

    labels = labels_of(result)[0]
    assert_finds(labels, truth, iou=0.8)
    np.testing.assert_array_equal(ndimage.binary_fill_holes(labels), labels > 0)
    np.testing.assert_allclose(result.cells["volume"], 4 / 3 * np.pi * 5**3, rtol=0.15)
    np.testing.assert_allclose(result.cells[["z", "y", "x"]], centres * voxel, atol=0.6)
    np.testing.assert_array_equal(labels_of(bigcell.open_result(tmp_path / "cli"))[0], labels)


@pytest.mark.parametrize(("z_step", "word"), [(0.2, "flattened"), (5, "stretched")])
def test_a_wrong_z_step_is_warned_of(tmp_path, z_step, word):
    shape = (72, 90, 90)
    image = photograph(balls(shape, lattice(shape, (24, 18, 18))) > 0)
    with pytest.warns(bigcell.BigcellWarning, match=f"{word}.*--voxel-size"):
        segment(image, tmp_path, voxel_size=(z_step, 0.5, 0.5))


def test_right_settings_draw_no_warning(tmp_path, truth):
    assert segment(photograph(truth > 0), tmp_path).run["warnings"] == []


@pytest.mark.parametrize("diameter", [DIAMETER, 1.3 * DIAMETER, 0.8 * DIAMETER])
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((5, 70, 70), (2, 16, 16)),
        ((20, 40, 40), (64, 512, 512)),
        ((65, 65, 65), (32, 32, 32)),
        ((9, 33, 19), (3, 7, 5)),
    ],
)
def test_small_and_odd_sizes_equal_the_one_block_result(tmp_path, shape, block, diameter):
    image = photograph(balls(shape, lattice(shape)) > 0)
    whole = segment(image, tmp_path / "whole", diameter=diameter, workers=1)
    cut = segment(image, tmp_path / "cut", diameter=diameter, block=block, workers=3)
    assert len(whole.cells) == len(lattice(shape))
    assert_same_cells(labels_of(cut), labels_of(whole))


@nothing_found
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 5), (1, 200, 2)])
def test_a_handful_of_voxels_runs(tmp_path, shape):
    result = segment(photograph(np.zeros(shape)), tmp_path, diameter=None)
    assert labels_of(result).shape == (1, *shape)
