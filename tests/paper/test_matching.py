"""The fast solver against the paper's Figure 6, written out as an integer program."""

from collections import defaultdict
from itertools import combinations
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp

from bigcell.tracking.paper import matching, tiles
from bigcell.tracking.paper.costs import link_costs, split_condition, split_costs, track_events
from bigcell.tracking.paper.matching import UNIT, as_events


def coupled_flow(costs, tracks, objects, disappearance):
    """The least cost. `costs` is by (track, object) and (track, object, object)."""
    edges = {("source", "A"): 0, ("A", "D"): 0, ("D", "sink"): 0}
    for s in range(tracks):
        edges |= {("source", ("track", s)): 0, (("track", s), "D"): disappearance}
    for n in range(objects):
        edges |= {("A", (n,)): 0, ((n,), "sink"): 0}
    splits = list(combinations(range(objects), 2))
    for n, k in splits:
        edges |= {("A", (n, k)): 0, ((n, k), (n,)): 0, ((n, k), (k,)): 0}
    edges |= {(("track", s), tuple(to)): cost for (s, *to), cost in costs.items()}
    unit = dict(zip(edges, np.eye(len(edges)), strict=True))
    balance = defaultdict(float)
    for (tail, head), row in unit.items():
        balance[tail], balance[head] = balance[tail] - row, balance[head] + row
    equations = [(row, 0) for node, row in balance.items() if node not in ("source", "sink")]
    equations += [(unit["source", "A"], objects), (unit["D", "sink"], tracks)]
    equations += [(unit["source", ("track", s)], 1) for s in range(tracks)]
    equations += [(unit[(n,), "sink"], 1) for n in range(objects)]
    # The coupling: a split node sends a unit to each daughter, and takes one of the two from the appearance node.
    equations += [(unit[pair, (n,)] - unit["A", pair], 0) for pair in splits for n in pair]
    matrix, sums = map(np.array, zip(*equations, strict=True))
    rules = LinearConstraint(matrix, sums, sums)
    return round(milp(list(edges.values()), constraints=rules, integrality=1, options={"mip_rel_gap": 0}).fun)


def assert_optimal(events, costs, objects, disappearance):
    with patch.object(matching, "_AT_ONCE", 1):  # so that even these few events take several rounds
        followed, gap = matching.match(events, objects, disappearance)
    taken = [(s, *np.flatnonzero(followed == s).tolist()) for s in range(len(events))]
    total = sum(costs[event] if event[1:] else disappearance * UNIT for event in taken)
    assert total == tiles.total_cost(events, followed, disappearance * UNIT)
    assert (total, gap) == (coupled_flow(costs, len(events), objects, disappearance * UNIT), 0)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(0, 7), st.integers(0, 9))
def test_the_matching_is_the_optimum_of_the_papers_graph(seed, tracks, objects):
    rng, disappearance = np.random.default_rng(seed), 20
    positions, volumes = rng.uniform(0, 25, (objects, 3)), rng.uniform(250, 800, objects)
    events, costs = [], {}
    for s, (estimate, volume) in enumerate(
        zip(rng.uniform(0, 25, (tracks, 3)), rng.uniform(500, 1500, tracks), strict=True)
    ):
        near = np.flatnonzero(rng.random(objects) < 0.85)
        rows, own = track_events(estimate, volume, positions[near], volumes[near], 3, disappearance)
        events.append(as_events(np.r_[near, -1][rows], own))
        pairs = np.array(list(combinations(near, 2)), int).reshape(-1, 2)
        condition = split_condition(volume, positions[pairs], volumes[pairs], 3)
        every = [
            *link_costs(estimate, positions[near]),
            *split_costs(estimate, positions[pairs], condition, disappearance),
        ]
        for to, cost in zip([*near[:, None].tolist(), *pairs.tolist()], every, strict=True):
            costs[s, *to] = round(cost * UNIT)
    assert_optimal(events, costs, objects, disappearance)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_the_matching_is_optimal_where_fractions_of_splits_would_be_cheaper(seed):
    rng, pairs = np.random.default_rng(seed), list(combinations(range(7), 2))
    rows = np.array([*((n, -1) for n in range(7)), *pairs])
    events = [as_events(rows, np.r_[rng.uniform(8, 20, 7), rng.uniform(0, 8, len(pairs))]) for _ in range(4)]
    costs = {(s, n, *[k] * (k >= 0)): cost for s, own in enumerate(events) for n, k, cost in own.tolist()}
    assert_optimal(events, costs, 7, 20)


def test_tiles_give_a_valid_matching_near_the_optimum_and_within_the_gap(monkeypatch):
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 400, (400, 3)) * [0, 1, 1]
    before, after = (places[rng.random(400) < 0.95] for _ in range(2))
    after, volumes = after + rng.normal(0, 2, after.shape), rng.uniform(40, 120, len(after))
    events = [as_events(*track_events(estimate, 100, after, volumes, 2, 40)) for estimate in before]
    monkeypatch.setattr(tiles, "MOST_TRACKS", 100)
    followed, gap = tiles.match_in_tiles(events, before, len(after), 40)
    for track in np.unique(followed[followed >= 0]):
        assert [*np.flatnonzero(followed == track), -1][:2] in events[track][:, :2].tolist()
    cost, least = (
        tiles.total_cost(events, f, 40 * UNIT) for f in (followed, matching.match(events, len(after), 40)[0])
    )
    assert cost - gap * UNIT <= least <= cost <= 1.01 * least
