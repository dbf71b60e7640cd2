"""StarDist's 3D network alone and untrained, with 96 rays on a grid of 1 x 2 x 2. Prints voxels per CPU-second."""

import contextlib
import sys
import time

import numpy as np
import tensorflow as tf
from stardist.models import Config3D, StarDist3D

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
volume = np.random.default_rng(0).random((1, 48, 128, 128, 1), np.float32)
with contextlib.redirect_stdout(sys.stderr):
    network = StarDist3D(Config3D(rays=96, grid=(1, 2, 2), anisotropy=(2, 1, 1)), basedir=None).keras_model
network.predict(volume, verbose=0)
start = time.process_time()
network.predict(volume, verbose=0)
print(volume.size / (time.process_time() - start))
