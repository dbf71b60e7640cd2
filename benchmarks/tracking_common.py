"""What the tracking benchmarks share: the data, the two trackers as functions of a table, and the scorer."""

import runpy
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bigcell.tracking.lineage import link_frames
from bigcell.training.tracker_tables import as_frames

SHARED = Path(__file__).resolve().parents[2] / "shared"


def track(lineage: pd.DataFrame, model: Path | None = None, hindsight: bool = True) -> pd.DataFrame:
    frames = as_frames(lineage)
    links = list(link_frames(frames, model=model, hindsight=hindsight))
    return pd.DataFrame(
        {
            "id": np.concatenate([frame.ids for frame in frames]),
            "parent": np.concatenate([step.parents for step in links]),
            "confidence": np.concatenate([step.confidence for step in links]),
        }
    )


def laptrack(python: Path, lineage: pd.DataFrame, cutoffs: tuple[float, ...]) -> tuple[pd.DataFrame, float]:
    """laptrack's links and CPU seconds, from the interpreter `python`."""
    with tempfile.TemporaryDirectory() as folder:
        points, result = Path(folder, "points.csv"), Path(folder, "result.csv")
        lineage[["id", "t", "z", "y", "x"]].to_csv(points, index=False)
        command = [
            python,
            Path(__file__).parent / "peers" / "run_laptrack.py",
            points,
            result,
            *map(str, cutoffs),
        ]
        seconds = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return pd.read_csv(result), float(seconds)


def score(truth: pd.DataFrame, result: pd.DataFrame) -> dict[str, float]:
    return runpy.run_path(str(SHARED / "tools" / "score_links.py"))["score"](truth, result)


def errors_per_1000(scores: list[dict[str, float]]) -> float:
    errors = sum(s["wrong_links"] + s["missed_links"] for s in scores)
    return 1000 * errors / sum(s["true_links"] for s in scores)
