"""Block grids, scratch arrays and the workers that run a task per block."""
