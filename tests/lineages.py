"""Results with a made-up table of cells, for what reads them."""

import numpy as np
import pandas as pd

from bigcell.store.folder import Folder


def wandering(frames, cells, dividing=0.0, ending=0.0, seed=0):
    """Cells of 6 µm that jostle in a box. Each step, these shares of them divide and end."""
    random, tables = np.random.default_rng(seed), []
    points = random.random((cells, 3)) * 10 * np.cbrt(cells)
    parents, tracks, last_id = np.full(cells, -1), np.arange(1, cells + 1), 0
    last_track = cells
    for t in range(frames):
        ids = last_id + 1 + np.arange(len(points))
        confidence = np.where(parents < 0, np.nan, random.random(len(ids)) ** 0.01).astype(np.float32)
        columns = {"id": ids, "t": t, "label": 0, **dict(zip("zyx", points.T, strict=True))}
        columns |= {"volume": random.normal(113, 10, len(ids)), "parent": parents, "track": tracks}
        tables.append(pd.DataFrame(columns | {"confidence": confidence, "rejected": False}))
        children = random.choice(3, len(ids), p=[ending, 1 - ending - dividing, dividing])
        rows = np.repeat(np.arange(len(ids)), children)
        points, parents, tracks = points[rows] + random.normal(0, 0.5, (len(rows), 3)), ids[rows], tracks[rows]
        born = children[rows] == 2
        tracks[born] = last_track + 1 + np.arange(born.sum())
        last_id, last_track = last_id + len(ids), last_track + born.sum()
    return pd.concat(tables, ignore_index=True)


def as_result(path, cells, name="points.csv"):
    """The folder and the run of a tracked table of points."""
    folder = Folder(path)
    folder.path.mkdir(exist_ok=True)
    cells.to_parquet(folder.cells_path, index=False, row_group_size=100_000)
    run = {
        "input": {"name": name, "calibrated": True},
        "stages": {"track": {"seconds": 1.0}},
        "settings": {"max_distance": None, "tracker": None, "hindsight": True},
        "versions": {"bigcell": "0"},
        "warnings": [],
    }
    return folder, run
