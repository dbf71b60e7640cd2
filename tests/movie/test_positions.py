import numpy as np
import pytest
import writers

from bigcell import BigcellError, InputError, open_movie
from bigcell.pipeline.positions import folder_names, for_each_position
from bigcell.settings import Settings


@pytest.mark.parametrize(("failure", "raised"), [(InputError("bad"), InputError), (OSError("bad"), BigcellError)])
def test_a_failure_does_not_stop_the_other_positions(tmp_path, failure, raised):
    for p in (1, 2, 10):
        writers.imagej(tmp_path / f"pos{p}.tif", np.full((5, 8, 8), p, np.uint8), "ZYX")
    seen = {}

    def command(folder, settings):
        if settings.position == "pos2":
            raise failure
        seen[folder] = open_movie(tmp_path, position=settings.position).read(0).max()

    with pytest.raises(BigcellError, match=r"1 of 3 positions failed.*\n  pos2: bad") as caught:
        for_each_position(tmp_path, tmp_path / "out", Settings(position="all"), False, command)
    assert type(caught.value) is raised and seen == {tmp_path / "out/pos1": 1, tmp_path / "out/pos10": 10}


def test_folder_names_are_safe_and_distinct():
    folders = folder_names(["A/1/0", "a 1 0", "../..", 'Größe "<1>"', "NUL", "x" * 300])
    assert folders["A/1/0"] == "A_1_0" and folders['Größe "<1>"'] == "Größe_1"
    assert len({name.casefold() for name in folders.values()}) == 6
    assert all(name.replace("_", "").isalnum() and len(name) < 100 and name != "NUL" for name in folders.values())
