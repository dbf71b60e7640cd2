"""--cluster, with a stand-in for SLURM that runs each job here. benchmarks/slurm_drill.sh uses the real one."""

import json
import os
import shlex
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security
from scenes import assert_same_result, command

import bigcell
from bigcell.blocks import jobs
from bigcell.blocks.cluster_file import SYSTEMS, read_cluster_file

POOL = {"jobs": 1, "cores": 1, "memory": "2GB", "walltime": "01:00:00"}
PROGRAMS = {
    "sbatch": 'cp "$1" "$QUEUE/$$.sh"; setsid bash "$QUEUE/$$.sh" >/dev/null 2>&1 & echo $! | tee -a "$QUEUE/ids"',
    "squeue": 'for id in $(cat "$QUEUE/ids"); do ps -o stat= -p $id | grep -qv Z && echo $id; done; true',
    "scancel": 'grep -qx "$1" "$QUEUE/ids" && kill -9 -- -"$1"',
}


def cluster_file(folder, system="slurm", **content):
    path = folder / "cluster.json"
    path.write_text(json.dumps({"system": system, "host": "127.0.0.1", **content}))
    return path


@pytest.fixture
def queue(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the stand-in queue needs Linux")
    folder = tmp_path / "queue"
    folder.mkdir()
    for name, script in PROGRAMS.items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("QUEUE", str(folder))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0.2)
    return folder


def test_a_run_through_a_queue_leaves_no_job_and_no_key(simulation, tmp_path, queue):
    movie, out = simulation / "movie.ome.zarr", tmp_path / "it's $(an) out"
    expected = bigcell.segment(movie, tmp_path / "local", frames="0:2", progress=False)
    assert_same_result(bigcell.segment(movie, out, frames="0:2", cluster=cluster_file(tmp_path, **POOL)), expected)
    assert not (out / ".keys").exists()
    assert os.popen("sleep 0.5; squeue").read() == ""


def test_jobs_are_replaced_and_reachable_only_on_loopback_with_the_key(tmp_path, queue):
    file, keys = read_cluster_file(cluster_file(tmp_path, cpu=POOL)), tmp_path / "keys"
    with jobs.job_pools(file, keys, tmp_path / "logs") as cluster:
        cluster.wait_for_worker(False)
        first = (queue / "ids").read_text().strip()
        family = [psutil.Process(), psutil.Process(int(first)), *psutil.Process(int(first)).children(recursive=True)]
        listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        assert keys.stat().st_mode & 0o077 == 0
        address = cluster.client.scheduler.address
        for stranger in (
            {"address": address.replace("tls", "tcp")},
            {"address": address, "security": Security.temporary()},
        ):
            with pytest.raises(OSError):
                Client(**stranger, timeout=0.5, set_as_default=False)
        os.popen(f"scancel {first}; sleep 0.5").read()
        cluster.wait_for_worker(False)
        assert [worker["name"] for worker in cluster.workers(fresh=True).values()] == ["cpu-1"]


def test_jobs_that_die_at_once_end_the_run_and_name_their_log(simulation, tmp_path, queue, capsys):
    file = cluster_file(tmp_path, **POOL, python="/no/python")
    assert command("run", simulation / "movie.ome.zarr", tmp_path / "out", "--cluster", file) == 1
    assert str(tmp_path / "out" / "workers" / "cpu-2.log") in capsys.readouterr().err
    assert "/no/python" in (tmp_path / "out" / "workers" / "cpu-2.log").read_text()


@pytest.mark.parametrize("system", SYSTEMS)
def test_each_systems_script_retires_in_time_and_keeps_paths_as_text(tmp_path, system):
    file = read_cluster_file(cluster_file(tmp_path, system, **POOL, cpu={"cores": 8}, gpu={"Walltime": "2 h"}))
    odd = "/a b/$(c);'d"
    for pool, resource, seconds in zip(file.pools, ("CPU=8", "GPU=1"), (3600, 7200), strict=True):
        script = file.job(pool, "tls://127.0.0.1:1", "job", ["--tls-key", odd], Path(odd)).job_script()
        words = shlex.split(script, comments=True)
        value = dict(pairwise(words))
        assert (value["--tls-key"], value["--resources"], value["exec"]) == (odd, resource, f">>{Path(odd)}")
        assert 0.9 * seconds < int(value["--lifetime"][:-1]) + int(value["--lifetime-stagger"][:-1]) < seconds
        assert f"{seconds // 3600:02}:00" in script


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({**POOL, "system": "condor"}, "no known queueing system"),
        ({**POOL, "qeue": "long"}, "Did you mean 'queue'"),
        ({"gpu": {"jobs": 2}}, "gives the gpu pool no cores or memory or walltime"),
        ({**POOL, "walltime": "12:00"}, "for walltime"),
        ({**POOL, "memory": 32}, "for memory"),
        ({**POOL, "jobs": 0}, "for jobs"),
        ({**POOL, "security": False}, "no use for 'security'"),
    ],
)
def test_a_bad_cluster_file_is_refused_and_nothing_is_written(simulation, tmp_path, capsys, content, message):
    file = cluster_file(tmp_path, **content)
    assert command("run", simulation / "movie.ome.zarr", tmp_path / "out", "--cluster", file) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
