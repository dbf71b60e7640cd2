import json

import challenge
import numpy as np
import tifffile
from compared_methods import errors
from scenes import balls, lattice, photograph

from bigcell.training import published


def test_merges_and_splits_are_counted():
    truth, found = np.array([[1, 1, 2, 2, 0, 3, 3, 3, 0, 4, 0], [1, 1, 1, 1, 0, 2, 2, 3, 0, 0, 4]])
    assert errors(found, truth) == {"true": 4, "missed": 1, "spurious": 2, "merges": 1, "splits": 1}


def test_the_script_for_table_2_runs_on_the_challenges_layout(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(published, "_FIRST_RATE", 0.01)  # for a training of seconds
    for name, shape in {"Fluo-N2DL-HeLa": (1, 32, 32), "Fluo-N3DH-CE": (9, 32, 32)}.items():
        for sequence in (tmp_path / "data" / name / number for number in ("01", "02")):
            for t in range(3):
                truth = balls(shape, lattice(shape, (9, 16, 16)) + np.array([0, t - 1, 0]), 2.6)
                files = {f"/t{t:03}": photograph(truth > 0, t), f"_GT/TRA/man_track{t:03}": truth}
                plane = len(truth) // 2
                files[f"_GT/SEG/man_seg_{t:03}_{plane:03}" if plane else f"_GT/SEG/man_seg{t:03}"] = truth[plane]
                for ending, array in files.items():
                    (path := sequence.parent / f"{sequence.name}{ending}.tif").parent.mkdir(parents=True, exist_ok=True)
                    tifffile.imwrite(path, array.squeeze())
            (sequence.parent / f"{sequence.name}_GT/TRA/man_track.txt").write_text("1 0 2 0\n2 0 2 0\n3 0 2 0\n4 0 2 0")
    data, work = str(tmp_path / "data"), str(tmp_path / "work")
    challenge.main([data, work, "--challenge", data, "--width", "4", "--steps", "80"])
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines() if line.startswith("{")]
    assert [row["data"] for row in rows] == ["Fluo-N2DL-HeLa", "Fluo-N3DH-CE"]
    assert all(row["TRA"] > 0.9 and row["SEG"] > 0.5 for row in rows)
    assert (tmp_path / "work/submission/Fluo-N3DH-CE/01_RES/res_track.txt").exists()
