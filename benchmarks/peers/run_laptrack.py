"""Runs laptrack on a table of points. It needs an environment of its own: `pip install laptrack==0.17.1`.

    python run_laptrack.py POINTS.csv RESULT.csv LINK SPLIT GAP

The cut-offs are in micrometres, and a GAP of 0 turns gap closing off. Prints the CPU seconds of the linking.
"""

import sys
import time

import numpy as np
import pandas as pd
from laptrack import LapTrack


def main(source: str, dest: str, link: str, split: str, gap: str) -> None:
    frames = [frame for _, frame in pd.read_csv(source).groupby("t")]
    points = [frame[["z", "y", "x"]].to_numpy() for frame in frames]
    tracker = LapTrack(
        cutoff=float(link) ** 2,
        splitting_cutoff=float(split) ** 2,
        gap_closing_cutoff=float(gap) ** 2 or False,
        gap_closing_max_frame_count=3,
        merging_cutoff=False,
        alternative_cost_percentile=100,
    )
    tracker.predict([frame[:50] for frame in points[:3]])  # so that lazy imports are not timed
    start = time.process_time()
    graph = tracker.predict(points)
    print(time.process_time() - start)

    ids = [frame["id"].to_numpy() for frame in frames]
    parents = [np.full(len(frame), -1) for frame in frames]
    for edge in graph.edges:
        (t, row), (later, later_row) = sorted(edge)
        parents[later][later_row] = ids[t][row]
    pd.DataFrame({"id": np.concatenate(ids), "parent": np.concatenate(parents)}).to_csv(dest, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
