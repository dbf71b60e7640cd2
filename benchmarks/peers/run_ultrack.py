"""Ultrack from foreground and contour maps to tracks and labels, with its free solver. Prints voxels per CPU-second.

    python run_ultrack.py LABELS.npy FOLDER

The maps come from the true labels, an easy case. Making them, and imports, are not counted.
"""

import contextlib
import resource
import sys

import numpy as np
from ultrack import MainConfig, link, segment, solve, to_tracks_layer, tracks_to_zarr
from ultrack.utils import labels_to_contours


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


labels = np.load(sys.argv[1])
config = MainConfig()
config.data_config.working_dir = sys.argv[2]
config.segmentation_config.min_area, config.segmentation_config.max_area = 100, 1000
config.segmentation_config.min_frontier, config.linking_config.max_distance = 0.1, 10
with contextlib.redirect_stdout(sys.stderr):
    foreground, contours = labels_to_contours(labels, sigma=1)
    start = cpu_seconds()
    segment(foreground, contours, config, overwrite=True)
    link(config, scale=(2, 1, 1))
    solve(config)
    tracks_to_zarr(config, to_tracks_layer(config)[0])
print(labels.size / (cpu_seconds() - start))
