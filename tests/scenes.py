"""Small images whose right answer is plain, and ways to compare results."""

import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage

import bigcell
from bigcell.cli.main import main

VOXEL = (1.0, 0.5, 0.5)
DIAMETER = 6.0


def balls(shape, centres, radius=DIAMETER / 2, voxel=VOXEL):
    """Labels of solid balls. Centres are in voxels, the radius in micrometres."""
    labels, axes = np.zeros(shape, np.uint16), np.indices(shape, sparse=True)
    for label, centre in enumerate(centres, 1):
        squared = sum(((axis - c) * size) ** 2 for axis, c, size in zip(axes, centre, voxel, strict=True))
        labels[squared <= radius**2] = label
    return labels


def lattice(shape, pitch=(9, 18, 18)):
    steps = [np.arange(min(p, n) // 2, max(n - p // 2, n // 2) + 1, p) for n, p in zip(shape, pitch, strict=True)]
    return np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1).reshape(-1, 3)


def photograph(light, seed=0, brightness=400):
    blurred = ndimage.gaussian_filter(np.asarray(light, np.float32), (0.4, 0.7, 0.7))
    return (np.random.default_rng(seed).poisson(blurred * brightness + 10) + 100).astype(np.uint16)


def segment(image, out, **options):
    options = {"voxel_size": VOXEL, "diameter": DIAMETER, "axes": "TZYX"[-image.ndim :]} | options
    return bigcell.segment(image, out, progress=False, **options)


def labels_of(result):
    return result.labels.compute(scheduler="sync")


def assert_finds(found, truth, iou=0.7):
    """Exactly the true objects, numbered 1 to N."""
    assert np.unique(found).tolist() == list(range(truth.max() + 1))
    for label in range(1, truth.max() + 1):
        partner = found == np.bincount(found[truth == label]).argmax()
        assert (partner & (truth == label)).sum() / (partner | (truth == label)).sum() > iou


def assert_same_cells(a, b):
    """The promise for raw images: 99.99% of the foreground agrees."""
    assert a.max() == b.max() > 0
    assert (a == b)[(a > 0) | (b > 0)].mean() >= 0.9999


def assert_same_result(a, b):
    pd.testing.assert_frame_equal(a.cells, b.cells)
    np.testing.assert_array_equal(labels_of(a), labels_of(b))


def save_stack(path, image, axes="ZYX", voxel=VOXEL, unit="um", **options):
    metadata = {"axes": axes, "spacing": voxel[0], "unit": unit}
    tifffile.imwrite(path, image, imagej=True, resolution=(1 / voxel[2], 1 / voxel[1]), metadata=metadata, **options)
    return path


def command(*arguments):
    return main([str(argument) for argument in arguments])
