"""Masks from centres alone, so that a table of points can teach any method."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import measure

from bigcell.methods.method import Floats, Labels
from bigcell.training.samples import UNKNOWN

# In diameters: what surely belongs to a centre's nucleus, what surely does not, and the smoothing against noise.
_CORE, _REACH, _SMOOTHING = 0.25, 0.7, 0.08
_MOST_UNMARKED = 0.25  # for each nucleus that is marked


def grow_labels(
    image: Floats, centres: NDArray[np.float64], z_step: float, diameter: float, sparse: bool, drafts: Labels | None
) -> Labels:
    """Each centre, in voxels, takes the voxels nearest to it that look more like its core than like the background.

    An object in `drafts` that holds one centre and has a likely size keeps its outline instead. If the centres are
    `sparse`, or plainly leave out many nuclei, whatever else looks like a nucleus becomes UNKNOWN.
    """
    spacing = np.array([z_step, 1, 1]) / diameter
    voxels = np.indices(image.shape).reshape(3, -1).T * spacing
    gaps, nearest = KDTree(centres * spacing).query(voxels, distance_upper_bound=1)
    gaps, nearest = gaps.reshape(image.shape), nearest.reshape(image.shape)
    smooth = ndimage.gaussian_filter(image, _SMOOTHING / spacing)
    # However far apart the planes are, the nearest holds a core.
    core = gaps <= max(_CORE, 0.55 * spacing[0] * (len(image) > 1))
    if not core.any():
        return np.full(image.shape, UNKNOWN, np.int32)

    background = np.median(smooth[gaps >= min(np.quantile(gaps.clip(max=1), 0.9), _REACH)])
    sums, counts = (np.bincount(nearest[core], weights, len(centres) + 1) for weights in (smooth[core], None))
    usual = np.median(sums[counts > 0] / counts[counts > 0])
    cores = np.where(counts > 0, sums / counts.clip(1), usual)[nearest]
    alike = np.abs(smooth - cores) < np.abs(smooth - background)
    labels = _tidied(np.where(core | (alike & (gaps <= _REACH)), nearest + 1, 0), core)
    if drafts is not None:
        labels = _with_drafts(labels, drafts, centres)
    if sparse or _many_unmarked(image * np.sign(usual - background), spacing, core, gaps > _REACH):
        labels[(labels == 0) & ndimage.maximum_filter(alike & (labels == 0), (1, 3, 3))] = UNKNOWN
    return labels.astype(np.int32)


def _many_unmarked(
    image: Floats, spacing: NDArray[np.float64], core: NDArray[np.bool_], far: NDArray[np.bool_]
) -> bool:
    """Compares what is as bright as a typical core, far from the centres and near them."""
    smooth = ndimage.gaussian_filter(image, _CORE / spacing)
    bright = smooth >= np.median(smooth[core])
    return bool((bright & far).sum() > _MOST_UNMARKED * (bright & ~far).sum())


def _tidied(labels: NDArray[np.intp], core: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Without pieces apart from a core, and without holes."""
    pieces = measure.label(labels, connectivity=1)
    labels = labels * np.isin(pieces, pieces[core])
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        for plane in labels[box] if box else ():
            plane[ndimage.binary_fill_holes(plane == label) & (plane == 0)] = label
    return labels


def _with_drafts(labels: NDArray[np.intp], drafts: Labels, centres: NDArray[np.float64]) -> NDArray[np.intp]:
    voxels = np.rint(centres).astype(int)
    rows = np.flatnonzero(((voxels >= 0) & (voxels < labels.shape)).all(axis=1))
    hits, sizes = drafts[tuple(voxels[rows].T)], np.bincount(drafts.ravel())
    ratios = sizes[hits] / np.bincount(labels.ravel(), minlength=len(centres) + 1)[rows + 1].clip(1)
    kept = (hits > 0) & (np.bincount(hits)[hits] == 1) & (ratios > 0.7) & (ratios < 2.5)
    label_of = np.zeros(len(sizes), labels.dtype)
    label_of[hits[kept]] = rows[kept] + 1
    return np.where(label_of[drafts] > 0, label_of[drafts], labels * ~np.isin(labels, rows[kept] + 1))
