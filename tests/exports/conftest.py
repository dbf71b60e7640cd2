import pytest
from exports.made import make_result


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    return make_result(tmp_path_factory.mktemp("made") / "out")
