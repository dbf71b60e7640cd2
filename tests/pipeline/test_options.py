"""Options that change what is segmented, and how."""

import numpy as np
import pytest
import tifffile
from scenes import (
    VOXEL,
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

import bigcell
from bigcell.segmentation.source import Source

SHAPE = (18, 72, 108)


@pytest.fixture(scope="module")
def truth():
    return balls(SHAPE, lattice(SHAPE))


@pytest.fixture(scope="module")
def image(truth):
    return photograph(truth > 0)


def only(truth, keep):
    return np.unique(truth * keep, return_inverse=True)[1]


def test_roi_and_frames_keep_the_movies_own_numbers_and_coordinates(tmp_path, image, truth):
    result = segment(np.stack([image] * 3), tmp_path, roi="9:,:36,53:", frames="1:2", block=(8, 32, 32))
    inside = np.zeros(SHAPE, bool)
    inside[9:, :36, 53:] = True
    labels = labels_of(result)
    assert labels.shape == (3, *SHAPE) and not labels[0].any() and not labels[2].any()
    assert_finds(labels[1], only(truth, inside))
    assert set(result.cells["t"]) == {1}
    assert (result.cells[["z", "x"]].min() > [9 * VOXEL[0], 53 * VOXEL[2]]).all()


@pytest.mark.parametrize("flat", [False, True])
def test_a_mask_keeps_a_bright_neighbour_from_cells_and_levels(tmp_path, truth, flat):
    mask = np.indices(SHAPE)[2] < 54
    image = photograph((truth > 0) * np.where(mask, 1, 100))
    tifffile.imwrite(tmp_path / "mask.tif", mask[0] if flat else mask.astype(np.uint8))
    movie = save_stack(tmp_path / "movie.tif", image)
    assert command("segment", movie, tmp_path / "out", "--mask", tmp_path / "mask.tif") == 0
    assert_finds(labels_of(bigcell.open_result(tmp_path / "out"))[0], only(truth, mask))


def test_labels_stay_consecutive_when_cells_vanish_under_the_mask(tmp_path, image, monkeypatch):
    # The network sees everything, so whole cells are cut away only as they are written.
    monkeypatch.setattr(Source, "read", lambda self, t, box, raw: self.movie.read(t, box))
    result = segment(image, tmp_path, mask=np.indices(SHAPE)[2] >= 54, block=(8, 32, 32))
    labels = labels_of(result)
    assert np.unique(labels).tolist() == list(range(25))
    assert result.cells["volume"].tolist() == (np.bincount(labels.ravel())[1:] * np.prod(VOXEL)).tolist()


def test_flips_find_the_same_outlines(tmp_path, image, truth):
    plain, flipped = (labels_of(segment(image, tmp_path / str(f), flips=f))[0] for f in (False, True))
    assert_finds(flipped, truth)
    assert ((plain > 0) & (flipped > 0)).sum() / (plain > 0).sum() > 0.95 and (plain != flipped).any()


def test_clean_up_rescues_a_speckled_uneven_image_whatever_the_blocks(tmp_path, image, truth):
    speckle = np.random.default_rng(0).random(SHAPE) < 0.08
    dirty = (image + np.linspace(0, 800, SHAPE[2]) + 5000 * speckle).astype(np.uint16)
    whole, cut = (
        labels_of(segment(dirty, tmp_path / str(n), median=3, background=15, block=np.divide(SHAPE, n)))[0]
        for n in (1, 3)
    )
    assert_finds(whole, truth)
    assert_same_cells(cut, whole)


@pytest.mark.parametrize("pixels", [8, 14, 30, 70])
@pytest.mark.parametrize("flat", [False, True])
def test_the_diameter_is_estimated_and_printed(tmp_path, capsys, pixels, flat):
    voxel, shape = (pixels / 6, 1, 1), (1 if flat else 18, 5 * pixels, 5 * pixels)
    truth = balls(shape, lattice(shape, (9, pixels * 3 // 2, pixels * 3 // 2)), pixels / 2, voxel)
    result = bigcell.segment(photograph(truth > 0), tmp_path, axes="ZYX", voxel_size=voxel)
    assert result.run["stages"]["segment"]["chosen"]["scales"][0]["diameter"] == pytest.approx(pixels, rel=0.2)
    assert "estimated from frame 0" in capsys.readouterr().err
    assert_finds(labels_of(result)[0], truth)


def test_the_diameter_follows_shrinking_nuclei_whatever_the_workers(tmp_path):
    shape, radii = (24, 100, 100), np.geomspace(7, 2.5, 7)
    truths = [balls(shape, lattice(shape, np.ceil(2.6 * r / np.array(VOXEL)).astype(int)), r) for r in radii]
    movie = np.stack([photograph(truth > 0) for truth in truths])
    one, many = (segment(movie, tmp_path / str(n), diameter=None, workers=n) for n in (1, 4))
    scales = one.run["stages"]["segment"]["chosen"]["scales"]
    assert [scales[i]["diameter"] for i in (0, -1)] == pytest.approx(2 * radii[[0, -2]], rel=0.3)
    for found, truth in zip(labels_of(one), truths, strict=True):
        assert_finds(found, truth, iou=0.6)
    np.testing.assert_array_equal(labels_of(many), labels_of(one))


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image * np.uint16(100),
        lambda image: (image // 3).astype(np.uint8),
        lambda image: image / 1e4 - 1,
        lambda image: image.astype(">i4"),
    ],
)
def test_gain_and_type_do_not_matter(tmp_path, image, truth, convert):
    assert_finds(labels_of(segment(convert(image), tmp_path))[0], truth)


def test_tracking_is_told_each_cells_brightness_whatever_the_blocks(tmp_path, truth):
    gains = np.r_[0, np.random.default_rng(0).uniform(0.4, 1.6, truth.max())]
    image = photograph(gains[truth], brightness=2000)
    whole, cut = (segment(image, tmp_path / str(n), block=np.divide(SHAPE, n), roi=":,17:,:") for n in (1, 3))
    brightness = whole.records.read(0).brightness
    centres = np.rint(whole.cells[["z", "y", "x"]].to_numpy() / VOXEL).astype(int)
    ratios = brightness / gains[truth[tuple(centres.T)]]
    assert ratios.std() < 0.05 * ratios.mean()
    np.testing.assert_allclose(cut.records.read(0).brightness, brightness, rtol=1e-3)
