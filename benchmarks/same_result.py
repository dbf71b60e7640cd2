"""Fails unless OUT holds the labels and the lineage that a plain run on MOVIE gives.

python benchmarks/same_result.py MOVIE OUT
"""

import sys
import tempfile

import numpy as np
import pandas as pd

import bigcell


def assert_identical(result: bigcell.Result, expected: bigcell.Result) -> None:
    pd.testing.assert_frame_equal(result.cells, expected.cells, check_exact=True)
    for frame, expected_frame in zip(result.labels, expected.labels, strict=True):
        np.testing.assert_array_equal(frame, expected_frame)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        assert_identical(bigcell.open_result(sys.argv[2]), bigcell.run(sys.argv[1], folder, progress=False))
    print("The result is identical to that of a plain run.")
