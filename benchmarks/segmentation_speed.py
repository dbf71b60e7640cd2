"""Times `bigcell segment` disk to disk beside the plain pipeline, capped at AVX2 and natively.

    .venv/bin/python benchmarks/segmentation_speed.py FOLDER

FOLDER keeps the simulated movies for the next time. Prints a line of JSON for each measurement.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measure import AVX2, cpu_name, show, timed_process

import bigcell

SHAPES = {"dense": "8,128,768,768", "embryo": "4,160,960,960"}
PYTHON_CALL = "import sys, bigcell; bigcell.segment(*sys.argv[1:3], workers=sys.argv[3], progress=False)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shape", help="T,Z,Y,X of both movies")
    parser.add_argument("--workers", type=int, default=1)
    args = parser.parse_args()
    show(cpu=cpu_name(), workers=args.workers)
    out = args.folder / "result"

    for workload, usual in SHAPES.items():
        shape = args.shape or usual
        simulation = args.folder / f"{workload}-{shape}-{args.seed}"
        if not simulation.exists():
            bigcell.simulate(simulation, workload=workload, shape=shape, seed=args.seed)
        movie = simulation / "movie.ome.zarr"
        voxels = math.prod(bigcell.open_movie(movie).shape)
        command = ["-m", "bigcell", "segment", movie, out, "--workers", args.workers, "--quiet"]
        shutil.rmtree(out, ignore_errors=True)
        timed_process([*command, "--frames", "0:1"], {})  # fills numba's cache, as any earlier run would have
        for isa, environment in {"AVX2": AVX2, "native": {}}.items():
            baseline = [sys.executable, Path(__file__).with_name("plain_pipeline.py"), simulation]
            plain = float(subprocess.check_output(baseline, env=os.environ | environment))
            calls = {"command": command, "python": ["-c", PYTHON_CALL, movie, out, args.workers]}
            for interface in calls if isa == "native" else ["command"]:
                shutil.rmtree(out)
                cost = timed_process(calls[interface], environment)
                rate = voxels / cost["cpu_s"]
                rates = {"mvoxel_per_cpu_s": rate / 1e6, "plain": plain / 1e6, "ratio": rate / plain}
                show(workload=workload, isa=isa, interface=interface, mvoxel=voxels / 1e6, **cost, **rates)


if __name__ == "__main__":
    main()
