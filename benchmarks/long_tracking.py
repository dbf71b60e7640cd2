"""Time, peak memory and files of tracking, mending and the report, for one frame repeated 100 and 1,000 times.

    python benchmarks/long_tracking.py SIMULATION

The simulation's first frame is segmented once, and its labels and record are copied for the other frames.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from measure import show, timed_process

import bigcell
from bigcell.store.labels import LabelStore

# Notes the share of the tracking time that goes into checkpoints.
TRACK = """
import json, pathlib, sys, time, bigcell
from bigcell.pipeline import checkpoints, linking
spent = {}
def timed(owner, name):
    function = getattr(owner, name)
    def wrapper(*arguments):
        start = time.process_time()
        outcome = function(*arguments)
        spent[name] = spent.get(name, 0) + time.process_time() - start
        return outcome
    setattr(owner, name, wrapper)
timed(checkpoints.Checkpoints, "save_if_due"), timed(linking._Job, "track")
bigcell.track(sys.argv[1], sys.argv[1], progress=False)
notes = {"checkpoint_share": spent["save_if_due"] / spent["track"]}
pathlib.Path(sys.argv[2]).write_text(json.dumps(notes))
"""


def main(simulation: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out, notes = Path(folder, "out"), Path(folder, "notes")
        result = bigcell.segment(simulation / "movie.ome.zarr", out, frames=(0, 1), progress=False)
        cells, record = result.cell_count, result.records.read(0)
        for frames in (100, 1000):
            LabelStore.open(result.labels_path).follow(frames, (0, 0, 0), None)
            for t in range(1, frames):
                result.records.write(t, record)
                for level in result.labels_path.glob("*/c"):
                    shutil.copytree(level / "0", level / str(t), dirs_exist_ok=True)
            shutil.rmtree(result.state_path / "tracking", ignore_errors=True)
            source = result.run["input"] | {"fingerprint": "", "shape": [frames, *result.run["input"]["shape"][1:]]}
            result.run_path.write_text(json.dumps(result.run | {"frames": [0, frames], "input": source}))
            cost = timed_process(["-c", TRACK, out, notes], {}) | json.loads(notes.read_text())
            files = len(list((result.state_path / "tracking").iterdir()))
            show(frames=frames, cells=cells, **cost, files=files)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
