"""The report's share of a run's CPU time, and its size.

    .venv/bin/python benchmarks/report_speed.py

Each report is written a second time in a fresh process, which has imported only what a run has by then.
"""

import sys
import tempfile
import time
from pathlib import Path

from measure import cpu_name, show, timed_process

import bigcell

MOVIES = {"small": ("dense", (1, 64, 256, 256)), "large": ("embryo", (10, 64, 640, 640))}


def write_again(out: str) -> None:
    import bigcell.pipeline.commands
    from bigcell.movie.sources import reopen

    result = bigcell.open_result(out)
    movie, start = reopen(result.run["input"]), time.process_time()
    from bigcell.report.page import write_report

    write_report(result, result.run, movie)
    Path(out, "seconds").write_text(str(time.process_time() - start))


def measure(name: str, command: str, source: Path, out: Path) -> None:
    whole = timed_process(["-m", "bigcell", command, source, out, "--quiet"], {})["cpu_s"]
    timed_process([__file__, out], {})
    seconds, result = float((out / "seconds").read_text()), bigcell.open_result(out)
    megabytes = result.report_path.stat().st_size / 1e6
    show(cpu=cpu_name(), input=name, cells=result.cell_count, run_cpu_s=whole, report_cpu_s=seconds, mb=megabytes)


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from lineages import wandering

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, (workload, shape) in MOVIES.items():
            movie = bigcell.simulate(folder / name, workload=workload, shape=shape, progress=False)
            measure(name, "run", movie, folder / f"{name}-out")
        points = wandering(40, 22_000, dividing=0.01, ending=0.002)
        points[["id", "t", "z", "y", "x"]].to_parquet(folder / "points.parquet")
        measure("points", "track", folder / "points.parquet", folder / "points-out")


if __name__ == "__main__":
    write_again(sys.argv[1]) if sys.argv[1:] else main()
