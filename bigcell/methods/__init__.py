"""What a network is taught, and how its outputs become relief, mask and seeds."""
