"""Blocks on a Dask cluster."""

import threading
import time
from collections import defaultdict

import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_worker
from scenes import assert_same_result, command

import bigcell
from bigcell.blocks import cluster as clustering
from bigcell.blocks.workers import _Once
from bigcell.pipeline import deployment

BLOCK = (8, 48, 48)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}


@pytest.fixture(scope="module")
def movie(simulation):
    return simulation / "movie.ome.zarr"


@pytest.fixture(scope="module")
def expected(movie, tmp_path_factory):
    return bigcell.segment(movie, tmp_path_factory.mktemp("local"), block=BLOCK, frames="0:3", progress=False)


def spec(**resources):
    return {"cls": Worker, "options": {"nthreads": 1, "resources": resources, "memory_limit": 0, **LOOPBACK}}


def start(**workers):
    return SpecCluster(workers, {"cls": Scheduler, "options": {"port": 0, **LOOPBACK}}, spec(), silence_logs=50)


def segment(movie, out, cluster, **options):
    return bigcell.segment(
        movie, out, block=BLOCK, frames="0:3", scheduler=cluster.scheduler_address, progress=False, **options
    )


@pytest.fixture
def ran(monkeypatch):
    """The names of the workers that ran each kind of task. The workers are in this process, and so see the patch."""
    names, once = defaultdict(list), _Once.__call__

    def watched(self, block_id):
        names[self.notes.folder.name].append(get_worker().name)
        return once(self, block_id)

    monkeypatch.setattr(_Once, "__call__", watched)
    return names


def test_the_network_runs_on_gpu_workers_and_all_else_on_the_others(movie, expected, tmp_path, ran):
    with start(gpu=spec(GPU=1), cpu=spec(CPU=1)) as cluster:
        assert_same_result(segment(movie, tmp_path, cluster), expected)
    assert set(ran.pop("predict") + ran.pop("diameter")) == {"gpu"}
    assert {"survey", "flood", "write-final"} < ran.keys()
    assert {name for names in ran.values() for name in names} == {"cpu"}


def test_late_and_replaced_workers_all_take_work_from_a_bounded_window(movie, expected, tmp_path, ran, monkeypatch):
    monkeypatch.setattr(clustering, "_REFRESH_SECONDS", 0.1)
    ended, most = threading.Event(), []

    def churn():
        for name in range(1, 4):
            while len(ran["survey"]) + len(ran["predict"]) + len(ran["flood"]) < 20 * name and not ended.is_set():
                most.append(len(cluster.scheduler.tasks))
                time.sleep(0.002)
            cluster.worker_spec[name] = spec()
            cluster.worker_spec.pop(name - 2, None)
            cluster.sync(cluster._correct_state)

    with start() as cluster:
        cluster.scale(1)
        thread = threading.Thread(target=churn)
        thread.start()
        try:
            assert_same_result(segment(movie, tmp_path, cluster), expected)
        finally:
            ended.set()
            thread.join()
    assert {name for names in ran.values() for name in names} == {0, 1, 2, 3}
    assert 0 < max(most) <= 20


def test_a_worker_of_another_version_is_named_before_any_work(movie, tmp_path, ran, monkeypatch, capsys):
    monkeypatch.setattr(deployment, "__version__", "9.9")
    with start(a=spec()) as cluster:
        assert command("run", movie, tmp_path, "--scheduler", cluster.scheduler_address) == 2
    assert f"runs bigcell {bigcell.__version__}, not 9.9" in capsys.readouterr().err
    assert not ran


def test_a_worker_that_cannot_see_out_is_named_before_any_work(movie, tmp_path, ran, monkeypatch):
    read = deployment.Path.read_text

    def blind(path, *arguments, **options):
        return read(path.with_name("missing") if path.name == ".visit" else path, *arguments, **options)

    monkeypatch.setattr(deployment.Path, "read_text", blind)
    with start(a=spec()) as cluster, pytest.raises(bigcell.InputError, match=r"tcp://127.0.0.1:\d+ cannot see .* OUT"):
        segment(movie, tmp_path, cluster)
    assert not ran


def test_a_gpu_that_was_asked_for_and_is_not_there_is_an_error(movie, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with start(gpu=spec(GPU=1)) as cluster, pytest.raises(bigcell.InputError, match="no usable GPU"):
        segment(movie, tmp_path, cluster, device="cuda")


def test_an_array_in_memory_is_read_by_the_driver(movie, expected, tmp_path):
    array = bigcell.open_movie(movie).to_dask().compute()
    with start(a=spec()) as cluster, Client(cluster):
        result = bigcell.segment(array, tmp_path, voxel_size=(1, 0.5, 0.5), block=BLOCK, frames="0:3", progress=False)
    assert_same_result(result, expected)


def test_a_process_for_each_gpu_predicts_while_the_driver_does_the_rest(movie, expected, tmp_path, monkeypatch):
    """The processes find no GPU, and `auto` lets them use the CPU."""
    monkeypatch.setattr(deployment, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr("bigcell.models.devices.gpu_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "98,99")
    monkeypatch.setattr("bigcell.segmentation.predict._load", None)  # so that the driver cannot predict
    assert_same_result(bigcell.segment(movie, tmp_path, block=BLOCK, frames="0:3", progress=False), expected)
    assert sorted(path.name for path in (tmp_path / "workers").iterdir()) == ["gpu-0.log", "gpu-1.log"]
    assert not (tmp_path / ".keys").exists()
