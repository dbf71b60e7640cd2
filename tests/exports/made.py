"""Results whose lineage is known, written without a run."""

import numpy as np
import pandas as pd
from scipy import ndimage

import bigcell
from bigcell.blocks.grid import BlockGrid
from bigcell.store.folder import Folder
from bigcell.store.labels import LabelStore

VOXEL, ORIGIN, STEP = (2.0, 0.5, 0.25), (100.0, -30.0, 7.0), 90.0
SHAPE = (6, 20, 140, 48)  # two chunks deep and high
# Track 1 divides into 4 and 5, and 4 into 6 and 7. Track 2 skips frames 2 and 3, track 3 lasts one frame, and
# cell 13 is rejected. Cubes of 3 voxels are centred at z, y, x.
CELLS = pd.DataFrame(
    [
        (11, 0, -1, 1, 5, 20, 10),
        (12, 0, -1, 2, 14, 122, 30),
        (13, 0, -1, 0, 2, 60, 40),
        (21, 1, 12, 2, 15, 127, 30),
        (22, 1, 11, 1, 5, 21, 11),
        (23, 1, -1, 3, 9, 70, 3),
        (31, 2, 22, 4, 5, 15, 11),
        (32, 2, 22, 5, 6, 30, 12),
        (41, 3, 32, 5, 6, 32, 12),
        (42, 3, 31, 4, 5, 14, 11),
        (51, 4, 42, 4, 5, 13, 11),
        (52, 4, 21, 2, 18, 133, 39),
        (61, 5, 51, 6, 3, 8, 11),
        (62, 5, 51, 7, 8, 17, 11),
    ],
    columns=["id", "t", "parent", "track", "z", "y", "x"],
)


def cubes(cells, values, shape=SHAPE):
    movie = np.zeros(shape, np.uint32)
    for value, (t, *centre) in zip(values, cells[list("tzyx")].to_numpy(), strict=True):
        movie[t, *(slice(max(c - 1, 0), c + 2) for c in centre)] = value
    return movie


def make_result(path, cells=CELLS, shape=SHAPE, labelled=True, row_group=4, **source):
    """`cells` are in voxels. `source` changes what run.json says of the input."""
    folder = Folder(path)
    folder.path.mkdir(parents=True)
    table = cells.assign(label=(cells.groupby("t").cumcount() + 1) * labelled, rejected=cells["track"] == 0)
    table = table.assign(volume=27 * np.prod(VOXEL), confidence=np.where(cells["parent"] == -1, np.nan, 0.75))
    described = {"name": str(folder.path.parent / "gone.zarr"), "fingerprint": "", "calibrated": True}
    if labelled:
        described |= {"shape": shape, "voxel_size": VOXEL, "origins": [ORIGIN], "time_step": STEP}
        described |= {"axes": "TZYX", "channel": 0, "channels": ["H2B"], "position": None}
        _write_labels(folder, cubes(cells, table["label"], shape))
        table = table.assign(x_min=table["x"] * VOXEL[2], on_border=table["id"] == 52, mean_c0=table["t"] + 0.5)
    described |= source
    origins = np.array(described.get("origins", [ORIGIN]))
    table[list("zyx")] = table[list("zyx")].to_numpy() * VOXEL + origins[np.minimum(table["t"], len(origins) - 1)]
    table.to_parquet(folder.cells_path, index=False, row_group_size=row_group)
    frames = [0, shape[0]] if labelled else None
    folder.write_run({"finished": True, "stages": {"track": {}}, "frames": frames, "input": described})
    return bigcell.open_result(path)


def _write_labels(folder, labels):
    store = LabelStore.create(folder.labels_path, labels.shape, VOXEL, True).follow(len(labels), ORIGIN, STEP)
    for level in range(len(store.levels)):
        if level:
            labels = labels[:, *(slice(None, None, n) for n in store.stride_to(level))]
        grid = BlockGrid(labels.shape[1:], store.shard(level))
        for t, frame in enumerate(labels):
            for index in grid.indices():
                store.write_shard(t, level, index, frame[grid.box(index)])


def kept(result):
    return result.cells[~result.cells["rejected"]]


def edges(cells):
    return {(parent, child) for parent, child in cells[["parent", "id"]].to_numpy().tolist() if parent != -1}


def centre(labels, value):
    return ndimage.center_of_mass(labels == value)


def random_forest(rng, frames=7):
    """Cells with divisions, gaps and ends, and sparse ids of any size. Tracks are maximal unbranched paths."""
    rows, tracks, growing = [], iter(rng.permutation(1000) + 1), [(0, -1, None)] * 3
    while growing:
        t, parent, track = growing.pop()
        if t < frames:
            rows.append((len(rows), t, parent, track or next(tracks)))
            children = rng.choice(3, p=[0.1, 0.6, 0.3])
            onward = rows[-1][3] if children == 1 else None
            later = [min(t + rng.choice([1, 1, 1, 2]), max(frames - 1, t + 1)) for _ in range(children)]
            growing += [(time, len(rows) - 1, onward) for time in later]
    cells = pd.DataFrame(rows, columns=["id", "t", "parent", "track"])
    ids = np.append(rng.permutation(len(cells)) * rng.choice([3, -(2**40)]), -1)
    cells = cells.assign(id=ids[cells["id"]], parent=ids[cells["parent"]], z=0.0, y=cells.index, x=0.0)
    return cells.sort_values("t", ignore_index=True)
