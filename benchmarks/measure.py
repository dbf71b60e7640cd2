"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
# A process inherits its parent's peak memory, so a small one stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.processor())


def timed_process(
    arguments: list[object], environment: dict[str, str], python: object = sys.executable, cores: int | None = None
) -> dict[str, float]:
    """CPU seconds, wall seconds and peak memory of a Python process and its children, start-up included. Needs Linux.

    With `cores`, it is pinned to that many.
    """
    pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))] if cores else []
    # An installed package has its bytecode.
    environment = {k: v for k, v in (os.environ | environment).items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-S", "-c", _LAUNCHER, *pinned, *map(str, [python, *arguments])]
    start = time.perf_counter()
    cpu, peak = map(float, subprocess.check_output(command, env=environment).split())
    return {"cpu_s": cpu, "wall_s": time.perf_counter() - start, "peak_gb": peak * 1024 / 1e9}


def show(**figures: object) -> dict[str, object]:
    rounded = {name: float(f"{value:.5g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)
    return rounded
