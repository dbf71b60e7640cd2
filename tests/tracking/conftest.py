import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

from bigcell.tracking.lineage import link_frames
from bigcell.training.tracker_tables import as_frames


@pytest.fixture
def tissue():
    """Makes a ball of cells about 10 um apart that jitter. Cell c of frame t has the id 1000 t + c."""

    def make(cells=60, frames=8, *, jitter=0.3, flat=False, seed=0):
        rng = np.random.default_rng(seed)
        axes = np.array([not flat, 1, 1])
        points = rng.uniform(-1, 1, (40 * cells, 3)) * axes * 14 * cells ** (1 / axes.sum())
        points = points[np.argsort(np.linalg.norm(points, axis=1))]
        kept = np.ones(len(points), bool)
        for i, j in sorted(cKDTree(points).query_pairs(8)):
            kept[j] &= not kept[i]
        points, tables = points[kept][:cells], []
        for t in range(frames):
            points = points + rng.normal(0, jitter, points.shape) * axes
            ids = 1000 * t + np.arange(cells)
            table = pd.DataFrame(points, columns=["z", "y", "x"])
            tables.append(table.assign(id=ids, t=t, parent=ids - 1000 if t else -1))
        table = pd.concat(tables).assign(volume=rng.normal(200, 6, cells * frames), intensity=np.nan)
        return table.sample(frac=1, random_state=seed).set_index("id", drop=False).rename_axis(None)

    return make


@pytest.fixture
def track():
    """Tracks a table, and gives the result in the same rows."""

    def run(table, **options):
        frames = as_frames(table)
        steps = [
            pd.DataFrame(
                {
                    "parent": links.parents,
                    "track": links.tracks,
                    "confidence": links.confidence,
                    "rejected": links.rejected,
                    "gap": links.optimality_gap,
                },
                index=frame.ids,
            )
            for frame, links in zip(frames, link_frames(frames, **options), strict=True)
        ]
        return pd.concat(steps).loc[table["id"]].set_index(table.index)

    return run
