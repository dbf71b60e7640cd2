import pytest

from bigcell.blocks import resources
from bigcell.pipeline.sequence import block_voxels
from bigcell.settings import Settings

GB = 10**9


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CPU_COUNT", 64)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 512 * GB}))
    for name in ("CPUS_PER_TASK", "CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)


def test_slurms_allotment_counts_rather_than_the_machine(monkeypatch):
    assert resources.share_out(None)[0] == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "1000")
    assert (resources.cores(), resources.memory()) == (8, 8000 * 2**20)


@pytest.mark.parametrize(
    ("line", "job", "name"),
    [("0::/job/step", "job", "memory.max"), ("5:memory:/job/step", "memory/job", "memory.limit_in_bytes")],
)
def test_a_limit_on_an_enclosing_cgroup_means_fewer_workers_and_smaller_blocks(tmp_path, line, job, name):
    roomy = block_voxels(Settings(), resources.share_out(None)[1])
    (tmp_path / "cgroup").write_text(f"{line}\n")
    (tmp_path / job / "step").mkdir(parents=True)
    (tmp_path / job / "step" / name).write_text("max\n")
    (tmp_path / job / name).write_text(f"{4 * GB}\n")
    workers, memory = resources.share_out(None)
    assert workers > 1 and workers * memory + resources.LIBRARIES < 4 * GB
    assert block_voxels(Settings(), memory) < roomy
