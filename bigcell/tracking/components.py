"""Exact covers in OR-Tools, each component by the cheapest solver that is exact for it: flow, LP or ILP.

Every row must have a column that uses it alone. Limits count work, never seconds, so results repeat.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from ortools.linear_solver.python import model_builder_helper as ortools
from scipy.sparse import csr_array, csr_matrix
from scipy.sparse.csgraph import connected_components

SMALL_PROGRAM = 400  # rows; the LP is superlinear, but each call has a price, so components go in such batches
LIMITS = {
    "glop": "max_number_of_iterations: 100000",
    "scip": "limits/totalnodes = 200\nlimits/gap = 0\nseparating/maxroundsroot = 10",
}


def solve_components(cover: csr_array, costs: NDArray, is_track: NDArray, largest: int) -> tuple[NDArray, int]:
    """The columns taken, and how far their cost can be above the optimum.

    A component that has divisions and more than `largest` rows is solved without its divisions.
    """
    if cover.shape[0] <= min(SMALL_PROGRAM, largest):
        return _solve_program(cover, costs, is_track)
    component = _components(cover)
    sizes = np.bincount(component)
    batches = np.where(sizes > SMALL_PROGRAM, -1 - np.arange(len(sizes)), np.cumsum(sizes) // SMALL_PROGRAM)
    taken, gap = np.zeros(len(costs), bool), 0
    for members in _groups(batches[component]):
        part, columns = _rows_of(cover, members)
        if sizes[component[members]].max() <= largest and not _is_matching(part, is_track[members]).all():
            taken[columns], part_gap = _solve_program(part, costs[columns], is_track[members])
        else:
            taken[columns], part_gap = _solve_without_divisions(part, costs[columns], is_track[members])
        gap += part_gap
    return taken, gap


def solve_flow(cover: csr_array, costs: NDArray, is_track: NDArray) -> NDArray:
    """The optimum where each column uses at most one track and at most one detection."""
    outside = len(is_track)
    tails, heads = np.full((2, len(costs)), outside, np.int32)
    row = np.repeat(np.arange(outside), np.diff(cover.indptr))
    from_track = is_track[row]
    tails[cover.indices[from_track]], heads[cover.indices[~from_track]] = row[from_track], row[~from_track]
    supplies = np.where(is_track, 1, -1)
    flow = SimpleMinCostFlow()
    arcs = flow.add_arcs_with_capacity_and_unit_cost(tails, heads, np.ones(len(costs), np.int64), costs)
    flow.set_nodes_supplies(np.arange(outside + 1, dtype=np.int32), np.append(supplies, -supplies.sum()))
    flow.solve()
    return flow.flows(arcs) > 0


def _solve_without_divisions(cover: csr_array, costs: NDArray, is_track: NDArray) -> tuple[NDArray, int]:
    simple = _is_matching(cover, is_track)
    taken = np.zeros(len(costs), bool)
    taken[simple] = solve_flow(cover[:, np.flatnonzero(simple)], costs[simple], is_track)
    # Taking every column of negative cost gives a bound, since the costs are reduced ones.
    return taken, 0 if simple.all() else int(costs[taken].sum() - np.minimum(costs, 0).sum())


def _solve_program(cover: csr_array, costs: NDArray, is_track: NDArray) -> tuple[NDArray, int]:
    values, bound = _run("glop", cover, costs)
    if values is None:
        return _solve_without_divisions(cover, costs, is_track)
    taken, gap = values > 0.5, 0
    fractional = np.abs(values - taken) > 1e-6
    if fractional.any():
        component = _components(cover)
        for label in np.unique(component[cover @ fractional.astype(np.int32) > 0]):
            members = np.flatnonzero(component == label)
            part, columns = _rows_of(cover, members)
            whole, bound = _run("scip", part, costs[columns])
            if whole is None:
                bound = costs[columns] @ values[columns]
                whole, _ = _solve_without_divisions(part, costs[columns], is_track[members])
            taken[columns] = whole > 0.5
            gap += max(int(costs[columns] @ taken[columns] - np.ceil(bound - 1e-3)), 0)
    return taken, gap


def relax(cover: csr_array, costs: NDArray) -> tuple[NDArray, NDArray]:
    """The optimum in fractions, however much work it takes, and the rows' prices, which no column costs less than."""
    solver = _solved("glop", cover, costs, np.inf, "use_dual_simplex: true")
    return solver.variable_values(), solver.dual_values()


def _run(name: str, cover: csr_array, costs: NDArray) -> tuple[NDArray | None, float]:
    """The solution, if one was found, and a lower bound on the cost."""
    solver = _solved(name, cover, costs, 1.0, LIMITS[name])
    if solver.status() == ortools.SolveStatus.OPTIMAL:
        return solver.variable_values(), solver.objective_value()
    if name == "scip" and solver.has_solution():
        return solver.variable_values(), solver.best_objective_bound()
    return None, -np.inf


def _solved(name: str, cover: csr_array, costs: NDArray, most: float, limits: str) -> Any:
    model: Any = ortools.ModelBuilderHelper()  # the stubs' array types are malformed
    once, count = np.ones(cover.shape[0]), len(costs)
    matrix = csr_matrix(cover, dtype=np.float64)
    model.fill_model_from_sparse_data(np.zeros(count), np.full(count, most), costs.astype(float), once, once, matrix)
    for column in range(count if name == "scip" else 0):
        model.set_var_integrality(column, True)
    solver: Any = ortools.ModelSolverHelper(name)
    solver.set_solver_specific_parameters(limits)
    solver.solve(model)
    return solver


def _is_matching(cover: csr_array, is_track: NDArray) -> NDArray:
    """Which columns use at most one detection."""
    return (~is_track).astype(np.int32) @ cover < 2


def _components(cover: csr_array) -> NDArray:
    return connected_components(cover @ cover.T, directed=False)[1]


def _groups(labels: NDArray) -> list[NDArray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _rows_of(cover: csr_array, members: NDArray) -> tuple[csr_array, NDArray]:
    """Some rows with the columns that use them, and those columns' numbers."""
    part = cover[members]
    columns, indices = np.unique(part.indices, return_inverse=True)
    return csr_array((part.data, indices, part.indptr), shape=(len(members), len(columns))), columns
