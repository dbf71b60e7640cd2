"""Whatever consistent rules the tracker is given, it keeps them, and its tracks stay valid."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bigcell.tracking.frames import Rules
from bigcell.tracking.lineage import link_frames
from bigcell.training.tracker_tables import as_frames


@pytest.mark.parametrize("hindsight", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_random_rules_are_kept(tissue, seed, hindsight):
    rng, table = np.random.default_rng(seed), tissue(25, 10, seed=seed).query("t != 6")
    free = rng.permutation(table.query("t > 0")["id"]).tolist()
    links = []
    for mother in rng.choice(table.query("t < 8")["id"], 12, replace=False):
        for child in [c for c in free if 0 < c // 1000 - mother // 1000 <= 4][: rng.integers(1, 3)]:
            links.append((mother, child))
            free.remove(child)
    links, parentless = np.array(links), np.array(free[:5])
    barred = np.array([(child - 1000, child) for child in free[5:20]])

    def rules(t):
        first, last = links.T // 1000
        here = links[last == t], barred[barred[:, 1] // 1000 == t], parentless
        return Rules(*here, links[(first < t) & (t < last), 0], links.ravel())

    frames = [replace(frame, rules=rules(frame.t)) for frame in as_frames(table)]
    steps = zip(frames, link_frames(frames, hindsight=hindsight), strict=True)
    cells = pd.concat(pd.DataFrame({"parent": s.parents, "track": s.tracks}, f.ids) for f, s in steps)

    assert cells.loc[links[:, 1], "parent"].tolist() == links[:, 0].tolist()
    assert (cells.loc[barred[:, 1], "parent"] != barred[:, 0]).all()
    assert (cells.loc[parentless, "parent"] == -1).all()
    children = cells.query("parent != -1")
    sisters, mothers = children.groupby("parent")["track"].transform("size"), cells["track"][children["parent"]]
    assert sisters.max() == 2 and mothers.min() > 0
    np.testing.assert_array_equal(children["track"].to_numpy() == mothers.to_numpy(), sisters == 1)
