from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scenes import command
from scipy import ndimage

import bigcell
from bigcell.blocks.grid import BlockGrid, whole
from bigcell.segmentation.sizes import label_sizes, typical_diameter
from bigcell.simulation.nuclei import shape_nuclei
from bigcell.simulation.population import populate
from bigcell.simulation.render import Scene, render
from bigcell.simulation.workloads import WORKLOADS


def load(folder):
    movie, labels = (bigcell.open_movie(folder / name) for name in ("movie.ome.zarr", "labels.ome.zarr"))
    return movie, labels, pd.read_csv(folder / "truth.csv")


def assert_table_matches_labels(labels, truth):
    for t, cells in truth.groupby("t"):
        frame = labels.read(t)
        centres = np.multiply(ndimage.center_of_mass(frame > 0, frame, cells["label"]), labels.voxel_size)
        errors = (centres - cells[["z", "y", "x"]]) / cells[["radius"]].to_numpy()
        assert (errors.median().abs() < 0.1).all() and errors.abs().max(axis=None) < 0.8


@pytest.mark.parametrize(("name", "pixels", "z_step", "fill"), [("dense", 12, 2, 0.3), ("embryo", 26, 5, 0.075)])
def test_the_workloads_are_as_defined(tmp_path, name, pixels, z_step, fill):
    assert command("simulate", tmp_path, "--workload", name, "--shape", "1,48,240,240") == 0
    movie, labels, _ = load(tmp_path)
    frame = labels.read(0).astype(np.int32)
    assert movie.dtype == np.uint16 and movie.voxel_size[0] / movie.voxel_size[2] == z_step
    assert typical_diameter(*label_sizes(frame)) == pytest.approx(pixels, rel=0.08)
    assert (frame > 0).mean() == pytest.approx(fill, rel=0.12)
    image = movie.read(0)
    assert image[-12:][frame[-12:] > 0].mean() < 0.95 * image[:12][frame[:12] > 0].mean()


def test_nuclei_move_and_divide_where_the_table_says(simulation):
    _, labels, truth = load(simulation)
    assert_table_matches_labels(labels, truth)
    linked = truth.merge(truth, left_on="parent", right_on="id", suffixes=("", "_before"))
    assert (linked["t"] == linked["t_before"] + 1).all() and len(linked) == (truth["t"] > 0).sum()
    assert linked["parent"].value_counts().max() == 2
    assert (linked["x"] - linked["x_before"]).abs().mean() > 0.1


def test_a_seed_gives_the_same_movie(simulation, tmp_path):
    again = bigcell.simulate(tmp_path, workload="dense", shape=(2, 20, 80, 96), seed=3, workers=1, progress=False)
    np.testing.assert_array_equal(bigcell.open_movie(again).read(1), load(simulation)[0].read(1))


def test_blocks_leave_no_seams():
    workload, shape, rng = WORKLOADS["embryo"], (14, 80, 80), np.random.default_rng(0)
    extent = np.multiply(shape, (5.0, 1, 1))
    nuclei = shape_nuclei(populate(workload.specimen, extent, rng, count=9), workload.specimen, extent)
    scene = Scene(nuclei, nuclei[:0], workload.specimen, replace(workload.optics, photons=20000), shape)
    image, labels = render(scene, whole(shape), rng)
    blocks = BlockGrid(shape, (5, 30, 50))
    for box in map(blocks.box, blocks.indices()):
        part, part_labels = render(scene, box, rng)
        np.testing.assert_array_equal(part_labels, labels[box])
        assert (np.abs(part.astype(float) - image[box]) < 8 * np.sqrt(image[box])).all()


def test_a_real_lineage_becomes_a_movie(shared, tmp_path):
    table = shared / "data/lineages/celegans-1.csv.gz"
    assert command("simulate", tmp_path, "--workload", "dense", "--lineage", table, "--frames", "70:73") == 0
    movie, labels, truth = load(tmp_path)
    source = pd.read_csv(table).query("70 <= t < 73").set_index("id")
    assert movie.shape[0] == 3 and set(truth["id"]) == set(source.index)
    later = truth[truth["t"] > 0]
    assert later["parent"].tolist() == source.loc[later["id"], "parent"].tolist()
    assert_table_matches_labels(labels, truth)
