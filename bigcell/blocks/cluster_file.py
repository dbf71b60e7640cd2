"""The file of `--cluster`: a queueing system, and the pools of jobs to keep running in it."""

import difflib
import inspect
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from dask.utils import parse_bytes, parse_timedelta
from dask_jobqueue import core, lsf, pbs, sge, slurm

from bigcell.config import read_config
from bigcell.errors import InputError

# The class that submits a job, and the command that lists those not yet ended.
SYSTEMS: dict[str, tuple[Any, str]] = {
    "slurm": (slurm.SLURMJob, "squeue --noheader --me --all --format=%i"),
    "pbs": (pbs.PBSJob, "qstat"),
    "lsf": (lsf.LSFJob, "bjobs -w"),
    "sge": (sge.SGEJob, "qstat"),
}
_POOLS = ("cpu", "gpu")
_OURS = {"scheduler", "name", "nanny", "protocol", "security", "death_timeout", "config_name"}
_OURS |= {"worker_command", "worker_extra_args", "extra", "job_extra", "env_extra", "header_skip", "base_class_kwargs"}
_LISTS = ("job_extra_directives", "job_script_prologue", "job_directives_skip")
_SHORTEST_WALLTIME = 60


@dataclass(frozen=True)
class Pool:
    name: str
    jobs: int
    seconds: float  # of wall time
    options: dict[str, Any]  # for dask-jobqueue


@dataclass(frozen=True)
class ClusterFile:
    system: str
    host: str | None  # where the scheduler listens
    interface: str | None
    pools: list[Pool]

    def job(self, pool: Pool, address: str, name: str, arguments: list[str], log: Path) -> core.Job:
        """Its workers retire before the wall time, so that the queue never has to kill them."""
        options = dict(pool.options)
        margin = min(max(pool.seconds / 10, 20), 300)
        resource = "GPU=1" if pool.name == "gpu" else f"CPU={options['cores'] // options['processes']}"
        lifetime = ["--lifetime", f"{pool.seconds - margin:.0f}s", "--lifetime-stagger", f"{margin / 4:.0f}s"]
        # Paths go into the script's body, where they can be quoted; a directive has no safe quoting.
        options["job_script_prologue"] = [f"exec >>{shlex.quote(str(log))} 2>&1", *options["job_script_prologue"]]
        if "log_directory" not in options:
            options["job_extra_directives"] = ["-o /dev/null", "-e /dev/null", *options["job_extra_directives"]]
        extra = [shlex.quote(argument) for argument in (*arguments, "--resources", resource, *lifetime)]
        return SYSTEMS[self.system][0](address, name, worker_extra_args=extra, death_timeout=60, **options)


def read_cluster_file(path: Path) -> ClusterFile:
    """What stands outside the sections `cpu` and `gpu` holds for both."""
    shared = _plain_keys(read_config(path))
    system, host = str(shared.pop("system", "")).strip().lower(), shared.pop("host", None)
    if system not in SYSTEMS:
        _refuse(path, f'names no known queueing system. Add system = "slurm", or one of {", ".join(SYSTEMS)}')
    sections = {name: shared.pop(name) or {} for name in _POOLS if name in shared} or {"cpu": {}}
    if not all(isinstance(section, dict) for section in sections.values()):
        _refuse(path, "has a value for cpu or gpu. Make each a section, with jobs, cores, memory and walltime")
    pools = [_pool(path, system, name, shared | _plain_keys(section)) for name, section in sections.items()]
    return ClusterFile(system, host, None if host else shared.get("interface"), pools)


def _plain_keys(section: dict[str, Any]) -> dict[str, Any]:
    return {re.sub(r"[- ]", "_", str(key).strip().lower()): value for key, value in section.items()}


def _pool(path: Path, system: str, name: str, options: dict[str, Any]) -> Pool:
    parameters = (inspect.signature(job).parameters for job in (core.Job, SYSTEMS[system][0]))
    known = {"jobs", "system", "host", *_POOLS}.union(*parameters) - _OURS
    for key in options:
        if key not in known - {"system", "host", *_POOLS}:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            _refuse(path, f"has no use for {key!r} in its {name} pool. Did you mean {nearest!r}, or another place")
    if missing := [key for key in ("jobs", "cores", "memory", "walltime") if key not in options]:
        _refuse(path, f"gives the {name} pool no {' or '.join(missing)}. Add {'them' if missing[1:] else 'it'}")
    options = {"processes": 1, "job_name": f"bigcell-{name}", "python": shlex.quote(sys.executable), **options}
    for key in ("jobs", "cores", "processes"):
        if not str(options[key]).isdecimal() or int(options[key]) < 1:
            _refuse(path, f"has {options[key]!r} for {key}. Give a whole number from 1")
        options[key] = int(options[key])
    if options["processes"] > (1 if name == "gpu" else options["cores"]):
        _refuse(path, f"has too many processes in its {name} pool. Give at most one per core, and one per GPU job")
    try:
        enough = parse_bytes(options["memory"]) >= 10**9 * options["processes"]
    except (ValueError, TypeError, AttributeError):
        enough = False
    if not enough:
        _refuse(path, f'has {options["memory"]!r} for memory. Give 1GB or more per process, such as "32GB"')
    for key in _LISTS:
        options[key] = [lines] if isinstance(lines := options.get(key, []), str) else lines
    seconds = _seconds(path, options["walltime"])
    hours, minutes = divmod(seconds // 60, 60)
    options["walltime"] = f"{hours:02}:{minutes:02}" + f":{seconds % 60:02}" * (system != "lsf")
    return Pool(name, options.pop("jobs"), seconds - seconds % 60 * (system == "lsf"), options)


def _seconds(path: Path, walltime: Any) -> int:
    """Queues differ on what one or two bare numbers mean, so those are refused."""
    seconds = 0.0
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(walltime).strip()):
        seconds = sum(int(n or 0) * unit for n, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    elif span := re.fullmatch(r"(\d+\.?\d*) *([dhms])[a-z]*", str(walltime).strip().lower()):
        seconds = parse_timedelta(span[1] + span[2])
    if seconds < _SHORTEST_WALLTIME:
        _refuse(path, f'has {walltime!r} for walltime. Give a minute or more, in quotes, such as "02:00:00" or "2h"')
    return int(seconds)


def _refuse(path: Path, fault: str) -> NoReturn:
    raise InputError(f"The cluster file {path} {fault}.")
