from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from bigcell.tracking.components import solve_components
from bigcell.tracking.solve import solve


def as_cover(events):
    rows = np.concatenate(events).astype(np.int32)
    columns = np.repeat(np.arange(len(events), dtype=np.int32), [len(event) for event in events])
    return csr_array((np.ones(len(rows), np.int8), (rows, columns)))


def brute_force(events, costs):
    @cache
    def cheapest(left):
        options = [(set(e), cost) for e, cost in zip(events, costs, strict=True) if min(left) in e] if left else []
        return min((cost + cheapest(left - e) for e, cost in options if e <= left), default=0)

    return cheapest(frozenset(row for event in events for row in event))


@st.composite
def steps(draw):
    tracks, cells = draw(st.integers(1, 5)), draw(st.integers(1, 6))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    density, spread = draw(st.sampled_from([0.4, 1])), draw(st.sampled_from([2, 10, 10_000]))
    events = [(row,) for row in range(tracks + cells)]
    for track in range(tracks):
        near = [tracks + cell for cell in range(cells) if rng.random() < density]
        events += [(track, cell) for cell in near]
        events += [(track, *pair) for pair in combinations(near, 2) if rng.random() < 0.5]
    return events, rng.integers(-spread, spread, len(events)), tracks


@settings(max_examples=400)
@given(steps())
def test_the_solver_agrees_with_brute_force(step):
    events, costs, tracks = step
    cover = as_cover(events)
    taken, gap = solve(cover, costs, tracks)
    assert (cover @ taken.astype(int) == 1).all()
    assert costs[taken].sum() == brute_force(events, costs)
    assert gap == 0


@settings(max_examples=200)
@given(steps(), st.integers(0, 2), st.sampled_from([2, 6, 100]))
def test_limits_on_work_leave_a_valid_answer_and_a_true_gap(step, rounds, largest):
    events, costs, tracks = step
    cover = as_cover(events)
    taken, gap = solve(cover, costs, tracks, rounds=rounds, largest=largest)
    assert (cover @ taken.astype(int) == 1).all()
    assert 0 <= costs[taken].sum() - brute_force(events, costs) <= gap


def test_divisions_in_an_odd_ring_need_the_integer_program():
    """Three mothers each want two of three detections; the relaxation gives each of them half."""
    events = [(row,) for row in range(6)] + [(0, 3, 4), (1, 4, 5), (2, 3, 5)]
    costs = np.array([0] * 6 + [-100, -101, -102])
    taken, gap = solve_components(as_cover(events), costs, np.arange(6) < 3, 100)
    assert (costs[taken].sum(), gap) == (-102, 0)


@pytest.mark.parametrize("division_cost", [None, 0])
def test_one_large_component_of_ties(division_cost):
    count = 2000
    events = [(row,) for row in range(2 * count)]
    events += [(i, count + (i + step) % count) for i in range(count) for step in (0, 1)]
    costs = [50] * 2 * count + [0] * 2 * count
    if division_cost is not None:
        events += [(i, count + i, count + (i + 1) % count) for i in range(count)]
        costs += [division_cost - 50] * count
    cover, costs = as_cover(events), np.array(costs)
    taken, gap = solve(cover, costs, count, largest=600)
    assert (cover @ taken.astype(int) == 1).all()
    assert costs[taken].sum() <= gap
    assert division_cost is not None or gap == 0
