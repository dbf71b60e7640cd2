import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bigcell.tracking.correlation import image_flow, phase_shift
from bigcell.tracking.frames import Detections, Thumbnail
from bigcell.tracking.lineage import link_frames
from bigcell.training.tracker_tables import AXES


def picture(points, voxel=3.0, extent=(96, 192, 192)):
    """Nuclei at `points`, in a box whose corner is at 0."""
    shape = tuple(int(side / voxel) if side else 1 for side in extent)
    image = np.histogramdd(points / voxel * 2 + 1, [np.arange(2 * n + 1) for n in shape])[0]
    image = ndimage.gaussian_filter(image, 5 / voxel)
    image = image.reshape(shape[0], 2, shape[1], 2, shape[2], 2).mean(axis=(1, 3, 5))
    return Thumbnail((255 * image / image.max()).astype(np.uint8), (voxel,) * 3, (0.0, 0.0, 0.0))


@pytest.mark.parametrize(("shape", "shift"), [((32, 40, 48), (2, -3, 5)), ((1, 64, 64), (0, 4, -6))])
@pytest.mark.parametrize("blur", [1.5, 3])
def test_smooth_crops_give_the_shift_and_not_zero(shape, shift, blur):
    scene = ndimage.gaussian_filter(np.random.default_rng(0).random((60, 90, 90)), blur)
    before = scene[tuple(slice(10, 10 + n) for n in shape)]
    after = scene[tuple(slice(10 - s, 10 - s + n) for s, n in zip(shift, shape, strict=True))]
    np.testing.assert_allclose(phase_shift(before, after)[0], shift, atol=0.5)


def test_blank_pictures_give_no_shift():
    shift, likeness = phase_shift(np.zeros((8, 8, 8)), np.zeros((8, 8, 8)))
    assert not shift.any()
    assert likeness == 0


@pytest.mark.parametrize("voxel", [3.0, 2.4])
@pytest.mark.parametrize("depth", [96, 0])
def test_flow_follows_a_jump_with_shear_on_any_grid(voxel, depth):
    extent = (depth, 384, 192)
    points = np.random.default_rng(0).random((1500 if depth else 300, 3)) * extent
    moves = np.outer(points[:, 1] / 384 - 0.5, (0, 0, 14)) + np.array([0, 30, -12])
    flow = image_flow(picture(points, extent=extent), picture(points + moves, voxel, extent), points)
    assert np.median(np.linalg.norm(flow - moves, axis=1)) < 1.5


def test_pictures_settle_a_motion_that_points_alone_cannot():
    """A lattice moves by most of its pitch; only the undetected things around it show which way."""
    lattice = 12.0 * np.indices((3, 8, 8)).reshape(3, -1).T + 36
    scenery = np.random.default_rng(0).random((1500, 3)) * (96, 192, 192)
    frames = []
    for t in range(2):
        move = np.array([0, 0, 10.0 * t])
        thumbnail = picture(np.vstack([lattice, scenery]) + move)
        frames.append(Detections(t, 1000 * t + np.arange(192), lattice + move, thumbnail=thumbnail))
    np.testing.assert_array_equal(list(link_frames(frames))[1].parents, np.arange(192))


@pytest.mark.parametrize("cells", [6, 30, 300])
@pytest.mark.parametrize("flat", [False, True])
def test_points_survive_a_stage_jump(tissue, track, cells, flat):
    table = tissue(cells, flat=flat)
    table.loc[table["t"] >= 4, AXES] += [0 if flat else 8, -35, 22]
    np.testing.assert_array_equal(track(table)["parent"], table["parent"])


def test_a_jump_of_tissue_that_fills_the_field(tissue, track):
    table = tissue(900, frames=5)
    table.loc[table["t"] >= 3, "x"] += 14
    table = table[(table[AXES].abs() < 38).all(axis=1)]
    result = track(table, field=np.array([[-38.0] * 3, [38.0] * 3]))
    stayed = table["parent"].isin(table["id"])
    assert (result["parent"] == table["parent"])[stayed].mean() > 0.99


@pytest.mark.parametrize("degrees", [8, 25])
@pytest.mark.parametrize(("flat", "axis"), [(False, (0.6, 0, 0.8)), (True, (1, 0, 0))])
def test_points_survive_a_turning_embryo(tissue, track, degrees, flat, axis):
    table = tissue(200, flat=flat)
    turns = Rotation.from_rotvec(np.outer(table["t"] * degrees, axis), degrees=True)
    table[AXES] = turns.apply(table[AXES].to_numpy().copy()) * (not flat, 1, 1)
    np.testing.assert_array_equal(track(table)["parent"], table["parent"])
