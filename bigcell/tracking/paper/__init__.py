"""The tracker of Scherr, Löffler, Böhland and Mikut (PLOS ONE, 2020). Lengths and volumes are in voxels."""
