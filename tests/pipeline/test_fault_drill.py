"""The short form of benchmarks/fault_drill.py, on real processes."""

import sys

import pytest
from fault_drill import Drill

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends Unix signals")


@pytest.fixture(scope="module")
def drill(tmp_path_factory):
    return Drill(tmp_path_factory.mktemp("drill"), "5,20,80,96", "8,48,48")


@pytest.mark.parametrize("fault", ["kill", "interrupt", "chunk", "read", "corrupt"])
def test_a_disturbed_run_ends_like_an_undisturbed_one(drill, fault):
    drill.kill(2) if fault == "kill" else getattr(drill, fault)()
    blocks = [name for name, _ in drill.work() if not name.startswith("track")]
    assert len(blocks) < 1.1 * len(set(blocks))
