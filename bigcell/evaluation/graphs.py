"""Scores of one lineage graph against another, computed by traccuracy."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import networkx as nx
import pandas as pd
from traccuracy import TrackingGraph
from traccuracy.matchers import Matched, PointMatcher
from traccuracy.metrics import BasicMetrics, CTCMetrics

Pairs = list[tuple[int, int]]  # a true id and a found id


def match_points(found: pd.DataFrame, truth: pd.DataFrame, within: float) -> Pairs:
    if found.empty or truth.empty:
        return []
    with _quiet():
        return list(PointMatcher(within).compute_mapping(_graph(truth), _graph(found)).mapping)


def score_graphs(found: pd.DataFrame, truth: pd.DataFrame, pairs: Pairs, tracked: bool) -> dict[str, float]:
    """Where a found cell is in several pairs, its best comes last, and only that one counts for the F1s."""
    best = {found_id: true_id for true_id, found_id in pairs}
    if not pairs:
        return dict.fromkeys(["detection F1", "DET", *["link F1", "TRA"] * tracked], 0.0)
    with _quiet():
        challenge = CTCMetrics().compute(_matched(found, truth, pairs, "many-to-one")).results
        unique = [(true_id, found_id) for found_id, true_id in best.items()]
        basic = BasicMetrics().compute(_matched(found, truth, unique, "one-to-one")).results
    scores = {"detection F1": basic["Node F1"], "DET": challenge["DET"]}
    if tracked and truth["parent"].isin(truth["id"]).any():
        scores |= {
            "link F1": basic["Edge F1"] if basic["True Positive Edges"] else 0.0,
            "TRA": challenge["TRA"],
        }
        true_divisions = _divisions(truth)
        claimed = [(best.get(mother), frozenset(map(best.get, daughters))) for mother, daughters in _divisions(found)]
        if true_divisions or claimed:
            scores["division F1"] = 2 * len(set(claimed) & set(true_divisions)) / (len(claimed) + len(true_divisions))
    return {name: float(value) for name, value in scores.items()}


def _divisions(cells: pd.DataFrame) -> list[tuple[int, frozenset[int]]]:
    daughters = cells[cells["parent"].isin(cells["id"]) & cells["parent"].duplicated(keep=False)]
    return list(daughters.groupby("parent")["id"].agg(frozenset).items())


def _matched(found: pd.DataFrame, truth: pd.DataFrame, pairs: Pairs, kind: str) -> Matched:
    return Matched(_graph(truth), _graph(found), pairs, {"name": "bigcell", "matching type": kind})


def _graph(cells: pd.DataFrame) -> TrackingGraph:
    place = tuple(axis for axis in "zyx" if axis in cells)
    graph: nx.DiGraph = nx.DiGraph()
    graph.add_nodes_from(zip(cells["id"].tolist(), cells[["t", *place]].to_dict("records"), strict=True))
    graph.add_edges_from(cells.loc[cells["parent"].isin(cells["id"]), ["parent", "id"]].to_numpy().tolist())
    return TrackingGraph(graph, location_keys=place or None, validate=False)


@contextmanager
def _quiet() -> Iterator[None]:
    """traccuracy draws progress bars, and warns of each ratio that is undefined."""
    with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield
