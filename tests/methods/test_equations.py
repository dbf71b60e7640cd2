"""Targets, losses and post-processing, on cases that can be worked out by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import balls

from bigcell.blocks.grid import relative, whole
from bigcell.methods import common, j4, paper, recurrent
from bigcell.methods.distance import UNIT, flood_inputs
from bigcell.methods.marching import arrival_times
from bigcell.methods.method import method_named
from bigcell.models.files import build_network
from bigcell.segmentation.finish import finished_maps
from bigcell.segmentation.predict import make_predictor
from bigcell.segmentation.refine import label_volume
from bigcell.settings import METHODS
from bigcell.training.loop import History
from bigcell.training.optimiser import Optimiser
from bigcell.training.published import PublishedBatches, PublishedSchedule
from bigcell.training.recipes import new_model


def stripes(row):
    """A plane whose rows are all alike."""
    return np.tile(np.array([*map(int, row)], np.int32), (1, 15, 1))


def mask_and_seeds(name, outputs):
    method = method_named(name)
    maps = finished_maps(method, np.rint(np.multiply(outputs, UNIT)).astype(np.int16), 1, method.thresholds.seed)
    _, mask, seeds = flood_inputs(maps, method.thresholds.mask, method.thresholds.seed)
    return mask, mask & (seeds > 0)


def tensor(*channels):
    return torch.tensor(channels, dtype=torch.float32)[None, :, None, None]


def test_cell_distance_is_normalised_in_each_cell_and_plane():
    labels = np.concatenate([stripes("0111112220"), stripes("0011100000")])
    expected = [[0, 1 / 3, 2 / 3, 1, 2 / 3, 1 / 3, 0.5, 1, 0.5, 0], [0, 0, 0.5, 1, 0.5, 0, 0, 0, 0, 0]]
    np.testing.assert_allclose(paper.cell_distance(labels)[:, 7], expected, atol=1e-6)


def test_neighbour_distance_is_inverted_closed_and_cubed():
    """Cell 1 lies 5 to 2 pixels from cell 2. The closing fills the gap between them."""
    found = paper.neighbour_distance(stripes("0000111102222000"))[0, 7]
    np.testing.assert_allclose(found, (np.array([0] * 5 + [1, 2, 3, 3, 3, 2, 1] + [0] * 4) / 5) ** 3, atol=1e-6)
    assert not paper.neighbour_distance(stripes("0011100")).any()


def test_equations_1_and_2_smooth_with_the_papers_sigmas():
    impulse = np.zeros((2, 5, 13, 13), np.float32)
    impulse[:, 2, 6, 6] = 1
    for smooth in paper.maps(impulse, 1, 0.5):
        steps = np.array([smooth[3, 6, 6], smooth[2, 7, 6], smooth[2, 6, 7]]) / smooth[2, 6, 6]
        np.testing.assert_allclose(steps, np.exp(-0.5 / np.array([0.5, 1.5, 1.5]) ** 2), rtol=1e-5)
        assert smooth.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "outputs", "mask", "seed"),
    [
        ("paper", (0.08, 0), False, False),  # equation 3
        ("paper", (0.10, 0), True, False),
        ("paper", (0.76, 0.5), True, True),  # equation 4
        ("paper", (0.74, 0.5), True, False),
        ("paper", (0.74, -0.5), True, False),
        *[
            (name, *case)
            for name in ("boundary", "border")  # s1 to s4
            for case in [
                ((0.3, 0.4, 0.3), True, False),
                ((0.1, 0.44, 0.46), False, False),
                ((0.2, 0.62, 0.18), True, True),
                ((0.18, 0.62, 0.2), True, False),
            ]
        ],
        ("adapted-border", (0.49, 0, 1, 0), False, False),  # s5 and s6
        ("adapted-border", (0.51, 0.2, 0.62, 0.18), True, True),
        ("adapted-border", (1, 0.18, 0.62, 0.2), True, False),
        ("j4", (0.2, 0.2, 0.4, 0.2), True, False),  # s7 and s8
        ("j4", (0.2, 0.2, 0.2, 0.4), False, False),
        ("j4", (0.18, 0.62, 0.1, 0.1), True, True),
        ("j4", (0.17, 0.62, 0.1, 0.11), True, False),
    ],
)
def test_mask_and_seeds(name, outputs, mask, seed):
    assert [part.item() for part in mask_and_seeds(name, np.reshape(outputs, (-1, 1, 1, 1)))] == [mask, seed]


def test_dual_unet_seeds_are_the_eroded_mask():
    mask, seeds = mask_and_seeds("dual-unet", np.stack([0.6 * stripes("0111101100")] * 3))
    np.testing.assert_array_equal([mask, seeds], [stripes("0111101100"), stripes("0011000000")])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("boundary", "0000002111122111121112000000"),
        ("border", "0000000111122111101110000000"),
        ("adapted-border", "0000000011222211000100000000"),
        ("j4", "0000000111222211232110000000"),
    ],
)
def test_classes(name, expected):
    classes = method_named(name).targets(stripes("0000000111112222203330000000"), 1)[-4 if name == "j4" else -3 :]
    assert "".join(map(str, classes.argmax(axis=0)[0, 7])) == expected


def test_losses():
    known, wanted = tensor([1, 1, 0]), tensor([1, 0, 1], [0, 1, 0])
    assert paper.loss(tensor([1.5, 0, 9], [3, 1, 9]), wanted, known) == pytest.approx((0.125 + 2.5) / 2)
    # Even chances: cross entropy is log 2, and the Dice loss of class 1 is 1 - (2 * 0.5 + 1) / (0.5 + 1 + 1).
    assert common.class_loss(0 * wanted, wanted, known) == pytest.approx(math.log(2) + 0.2 / 2)
    assert common.binary_loss(0 * known, wanted[:, 1:], known) == pytest.approx(math.log(2) + 0.2 / 2)
    assert common.binary_loss(0 * known, 0 * known, known) == pytest.approx(math.log(2))
    chances = tensor([0.8, 0.4, 0], [0.2, 0.6, 1])
    assert j4.j_regularisation(chances, wanted, known) == pytest.approx(-2 * math.log((0.8 + 0.6) / 2))
    assert j4.j_regularisation(wanted, wanted, known) == 0


@pytest.mark.parametrize("name", METHODS[1:])
def test_perfect_outputs_give_the_nuclei_back(name):
    truth, method = balls((1, 40, 70), [(0, 20, 15), (0, 20, 33), (0, 20, 57)], 5).astype(np.int32), method_named(name)
    outputs = (method.targets(truth, 2) * UNIT).astype(np.int16)
    labels = label_volume(finished_maps(method, outputs, 2, 0.5), method.thresholds)
    assert sorted(labels[0, 20, [15, 33, 57]]) == [1, 2, 3] and labels.max() == 3
    assert ((labels > 0) != (truth > 0)).sum() < 0.25 * (truth > 0).sum()


def test_the_paper_splits_above_four_thirds_of_the_mean_volume_and_drops_tiny_seeds():
    maps = np.zeros((2, 3, 12, 30), np.int16)
    maps[0, :, 1:4, 1:10] = 0.55 * UNIT  # 81 voxels, with two cores side by side
    maps[0, :, 1:4, [2, 8]] = 0.9 * UNIT
    maps[0, :, 6:9, 1:5] = 0.9 * UNIT  # 36 voxels
    maps[0, 0, 10, 20:22] = 0.9 * UNIT  # a seed of two voxels
    assert label_volume(maps, paper.METHOD.thresholds).max() == 3
    maps[0, :, 6:9, 5] = 0.9 * UNIT  # the mean is now 63
    assert label_volume(maps, paper.METHOD.thresholds).max() == 2
    maps[0, :, 6:9, 2:] = 0
    assert label_volume(maps[:, :1], paper.METHOD.thresholds).max() == 2  # only volumes are split


def test_the_papers_network_has_its_size():
    with torch.device("meta"):
        network = build_network(paper.METHOD.architecture)
    assert network.architecture.widths == (64, 128, 256, 512, 1024)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6, 1) == 46.4


def test_the_papers_schedule():
    schedule = PublishedSchedule.of([], None, 1, 0)
    rates = [schedule.adam_rate * schedule.rate_at(1, History(validation=[1] * (1 + n))) for n in (11, 12, 23, 24)]
    assert rates == pytest.approx([8e-4, 2e-4, 2e-4, 6e-5])
    assert (schedule.steps // schedule.every, schedule.patience) == (200, 28)
    ours, theirs = torch.nn.Conv2d(1, 2, 3), torch.nn.Conv2d(1, 2, 3)
    theirs.load_state_dict(ours.state_dict())
    optimiser = Optimiser(ours, schedule.muon, schedule.adam_rate, schedule.betas)
    adam = torch.optim.Adam(theirs.parameters(), 8e-4)
    for step in range(1, 20):
        image = torch.randn(1, 1, 5, 5)
        (ours(image).square().sum() + theirs(image).square().sum()).backward()
        optimiser.step(1, step), adam.step(), adam.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_the_papers_augmentations_have_their_chances():
    batches, rng, image = PublishedBatches(), np.random.default_rng(0), torch.rand(1, 8, 8)
    warps = np.array([batches.warp(rng) for _ in range(3000)])
    assert (warps == np.eye(2)).all(axis=(1, 2)).mean() == pytest.approx(0.25 * 0.7**2, abs=0.02)
    assert (warps == warps.round()).all(axis=(1, 2)).mean() == pytest.approx(0.7**2, abs=0.03)
    assert np.mean([batches.degrade(image, rng).equal(image) for _ in range(2000)]) == pytest.approx(0.7**3, abs=0.03)


@pytest.mark.parametrize("name", ["paper", "dual-unet", "recurrent"])
def test_the_halo_covers_all_that_a_network_sees(name):
    layout = new_model(name, 2).architecture
    network, start = build_network(layout).eval(), layout.halo + layout.stride
    image = torch.zeros(1, 1 + 2 * layout.context, layout.stride, 2 * start + layout.stride)
    image[..., : layout.stride] = image[..., -layout.stride :] = torch.nan
    with torch.no_grad():
        assert network(image)[..., start : start + layout.stride].isfinite().all()


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))],
)
@pytest.mark.parametrize("name", METHODS[1:])
def test_batches_of_any_size_give_the_plain_networks_outputs(name, device):
    model, shape = new_model(name, 2), (5, 32, 48)
    network, method = build_network(model.architecture).eval(), method_named(name)
    predictor, core = make_predictor(network, model, device), (slice(1, 5), slice(16, 32), slice(16, 43))
    window, depth = predictor.window(core, shape), 1 + 2 * model.architecture.context
    scaled = np.random.default_rng(0).random((3 + depth, 32, 48), np.float32)
    with torch.no_grad():
        stacks = method.network_input(torch.from_numpy(scaled)).unfold(0, depth, 1).movedim(-1, 1)
        expected = method.finish.activate(network(stacks))[:, :, 0, *relative(core, window)[1:]].transpose(0, 1)
    for pixels in (1, 3 * 32 * 48, 2**20):
        outputs, _ = replace(predictor, batch=replace(predictor.batch, pixels=pixels)).predict(scaled, core, shape)
        np.testing.assert_allclose(outputs / UNIT, expected, atol=1e-4 if predictor.dtype == torch.float32 else 0.02)


def test_fast_marching_solves_the_eikonal_equation():
    speed, sources = np.ones((9, 21, 21), np.float32), np.zeros((9, 21, 21), bool)
    sources[4, 10, 10] = True
    times = arrival_times(speed / 2, sources, 2, cap=17)
    assert [times[4, 10, 13], times[6, 10, 10], times[4, 10, 18], times[4, 10, 19]] == [6, 8, 16, np.inf]
    assert times[4, 11, 11] == pytest.approx(2 + 2 / math.sqrt(2))
    speed[:, :, 12] = 0
    assert np.isinf(arrival_times(speed, sources, 2, cap=99)[..., 12:]).all()


def test_a_block_with_the_marchs_halo_gets_the_maps_of_the_whole_frame():
    rng, shape = np.random.default_rng(0), (3, 100, 100)
    cell = rng.uniform(0.6, 1, shape)
    outputs = (np.stack([1 - cell, cell, 0 * cell, rng.random(shape) < 0.001]) * UNIT).astype(np.int16)
    halo, maps = recurrent.reach(2)[1], finished_maps(recurrent.METHOD, outputs, 2, 0.5)
    window = (*whole(shape[:1]), slice(10, 100), slice(10, 100))
    block = finished_maps(recurrent.METHOD, outputs[:, *window], 2, 0.5)
    assert 0.3 < (maps[0] > 0).mean() < 1
    np.testing.assert_array_equal(block[..., halo:, halo:], maps[..., 10 + halo :, 10 + halo :])
