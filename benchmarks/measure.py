"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    return next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.processor())


def timed_process(arguments: list[object], environment: dict[str, str]) -> dict[str, float]:
    """CPU seconds, wall seconds and peak memory of a Python process, start-up included. Needs Linux."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    wall = time.perf_counter() - start
    return {"cpu_s": usage.ru_utime + usage.ru_stime, "wall_s": wall, "peak_gb": usage.ru_maxrss * 1024 / 1e9}


def show(**figures: object) -> None:
    rounded = {name: float(f"{value:.5g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)
