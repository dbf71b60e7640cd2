"""The cores and memory that this job really has, which on a cluster are less than the machine's."""

import os
from pathlib import Path

import psutil
from dask.system import CPU_COUNT

LIBRARIES = 600 * 10**6  # bytes that a process takes before its first block
_LEAST_PER_WORKER = 400 * 10**6
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """Dask's count heeds affinity and cgroups. Not every SLURM site enforces what it allots."""
    allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(CPU_COUNT, int(allotted or CPU_COUNT))


def memory() -> int:
    """In bytes."""
    per_node, per_core = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    allotted = (per_node or per_core * cores()) * 2**20
    return min(filter(None, [psutil.virtual_memory().total, allotted, *_cgroup_limits()]))


def share_out(wanted: int | None) -> tuple[int, int]:
    """How many workers to run here, and the bytes that each can have. A fifth is left for merging and tracking."""
    room = max(memory() * 4 // 5 - LIBRARIES, 0)
    count = wanted or min(max(room // _LEAST_PER_WORKER, 1), cores())
    return count, room // count


def _cgroup_limits() -> list[int]:
    """A queue sets its limit on the job, some levels above the group that holds the process."""
    limits = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            files = [_CGROUPS / controllers / level / name for level in (own, *own.parents)]
            limits += [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(limit) for limit in limits if limit.isdecimal()]
