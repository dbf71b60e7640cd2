"""Detections linked per CPU-second, beside laptrack, and the cost and memory of a million cells a frame.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/tracking_speed.py --laptrack ENV/bin/python
"""

import argparse
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from tracking_common import errors_per_1000, laptrack, score

from bigcell.tracking.frames import Detections
from bigcell.tracking.lineage import link_frames

LAPTRACK_CUTOFFS = (6, 6, 0)
REPEATS = 3


def swirling_lattice(cells: int, frames: int) -> Iterator[tuple[Detections, np.ndarray]]:
    """Frames and their true parents. The lattice has a pitch of 10 and offsets of up to 2; the flow peaks at
    2 a frame with a wavelength of 200; jitter is 0.3; 1% divide each frame, with daughters at +-2.5."""
    rng = np.random.default_rng(0)
    side = int(np.ceil(np.cbrt(cells) - 1e-9))
    positions = 10.0 * np.indices((side,) * 3).reshape(3, -1).T[:cells] + rng.uniform(-2, 2, (cells, 3))
    parents, first = np.full(cells, -1), 0
    for t in range(frames):
        order = rng.permutation(len(positions))
        ids, positions = first + np.arange(len(order)), positions[order]
        yield Detections(t, ids, positions), parents[order]
        first += len(ids)
        flow = 2 / np.sqrt(3) * np.sin(2 * np.pi / 200 * np.roll(positions, 1, axis=1))
        positions = positions + flow + rng.normal(0, 0.3, positions.shape)
        mothers = np.flatnonzero(rng.random(len(ids)) < 0.01)
        apart = rng.normal(size=(len(mothers), 3))
        apart *= 2.5 / np.linalg.norm(apart, axis=1, keepdims=True)
        sisters = positions[mothers] - apart
        positions[mothers] += apart
        positions, parents = np.concatenate([positions, sisters]), np.concatenate([ids, ids[mothers]])


def time_bigcell(cells: int, frames: int) -> tuple[float, float, float]:
    """Detections per CPU-second, errors per 1,000 links and the largest optimality gap."""
    truth, making = {}, 0.0

    def movie() -> Iterator[Detections]:
        nonlocal making
        resumed = time.process_time()
        for frame, parents in swirling_lattice(cells, frames):
            truth[frame.t] = parents
            making += time.process_time() - resumed
            yield frame
            resumed = time.process_time()

    detections = links = errors = 0
    start, gap = time.process_time(), 0.0
    for step in link_frames(movie()):
        true = truth.pop(step.t)
        wrong = step.parents != true
        errors += (wrong & (true >= 0)).sum() + (wrong & (step.parents >= 0)).sum()
        detections, links, gap = (
            detections + len(true),
            links + (true >= 0).sum(),
            max(gap, step.optimality_gap),
        )
    return detections / (time.process_time() - start - making), 1000 * errors / links, gap


def time_laptrack(python: Path, cells: int, frames: int) -> tuple[float, float]:
    table = pd.concat(
        pd.DataFrame(frame.positions, columns=["z", "y", "x"]).assign(id=frame.ids, t=frame.t, parent=parents)
        for frame, parents in swirling_lattice(cells, frames)
    )
    result, seconds = laptrack(python, table, LAPTRACK_CUTOFFS)
    return len(table) / seconds, errors_per_1000([score(table, result)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laptrack", type=Path, help="a Python that has laptrack; left out without one")
    parser.add_argument("--cells", type=int, nargs="+", default=[1000, 10_000, 1_000_000])
    parser.add_argument("--frames", type=int, default=5)
    arguments = parser.parse_args()
    time_bigcell(300, 3)  # compiles the kernels
    for cells in arguments.cells:
        small = cells <= 10_000  # laptrack's matrices outgrow memory soon after
        rate, errors, gap = max(time_bigcell(cells, arguments.frames) for _ in range(REPEATS if small else 1))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"{cells:,} cells: {rate:,.0f} detections per CPU-second, {errors:.2f} errors per 1,000 links, "
            f"optimality gap {gap:g}, peak memory so far {peak:.2f} GB"
        )
        if arguments.laptrack and small:
            peer, errors = max(time_laptrack(arguments.laptrack, cells, arguments.frames) for _ in range(REPEATS))
            print(f"  laptrack: {peer:,.0f}, {errors:.2f} errors; bigcell is {rate / peer:.1f} times as fast")


if __name__ == "__main__":
    main()
