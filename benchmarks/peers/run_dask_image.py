"""No network at all: Gaussian, threshold and label with dask-image, from zarr to zarr.

python run_dask_image.py ARRAY OUT
"""

import sys

import dask
import dask.array as da
import numpy as np
from dask_image import ndfilters, ndmeasure

dask.config.set(scheduler="sync")
movie = da.from_zarr(sys.argv[1])
frames = []
for frame in movie.rechunk((1, 128, 256, 256)):
    smooth = ndfilters.gaussian_filter(frame.astype(np.float32), (0.5, 1.5, 1.5))
    frames.append(ndmeasure.label(smooth > float(frame[:32, :256, :256].mean().compute()))[0])
da.stack(frames).to_zarr(sys.argv[2], mode="w")
