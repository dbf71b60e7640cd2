from pathlib import Path

import pytest
from hypothesis import settings

# The first call of a kernel compiles it, so deadlines would only measure the compiler.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real data in ../shared")
    return folder


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    """A folder with a small movie of touching, dividing nuclei and its truth."""
    import bigcell

    folder = tmp_path_factory.mktemp("simulation")
    bigcell.simulate(folder, workload="dense", shape=(5, 20, 80, 96), seed=3, progress=False)
    return folder
