"""From the voxels of one frame to its labels: survey, predict, flood, merge, write."""
