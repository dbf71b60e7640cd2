"""Cellpose 3's 3D inference, the network alone and untrained: slices along all three axes.

Prints voxels per CPU-second. Cellpose takes nuclei at 17 pixels in an isotropic volume; this gives it the voxels as
they are, which flatters it.
"""

import time

import numpy as np
import torch
from cellpose import core
from cellpose.resnet_torch import CPnet

torch.set_num_threads(1)
network = CPnet([2, 32, 64, 128, 256], 3, sz=3, mkldnn=False).eval()
volume = np.random.default_rng(0).random((208, 208, 208, 2), np.float32)
core.run_net(network, volume[:2], batch_size=2, bsize=224)
# The three passes of run_3D over a cube cost the same, and each is a pass over slices.
slab, start = volume[:16], time.process_time()
core.run_net(network, slab, batch_size=2, bsize=224)
print(slab[..., 0].size / (3 * (time.process_time() - start)))
