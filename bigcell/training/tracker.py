"""Fits the tracker's costs to curated lineages."""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from bigcell.errors import InputError
from bigcell.tracking.model import CostModel, load_model, save_model
from bigcell.training.tracker_examples import Examples, observe
from bigcell.training.tracker_fit import fit_classifier, fit_events
from bigcell.training.tracker_movies import random_movie
from bigcell.training.tracker_simulation import simulate_lineage
from bigcell.training.tracker_tables import AXES, as_lineage, parent_rows

CELLS_PER_MOVIE = 3000
SIMULATED_SHARE = 0.35


@dataclass(frozen=True)
class Round:
    """Track some random movies with the model so far, then learn from what it met in this round and the last."""

    movies: int
    epochs: int
    rate: float


ON_SIMULATIONS = (Round(30, 4, 1e-2), Round(100, 4, 1e-2), Round(250, 4, 1e-2), Round(450, 10, 7e-3))
ON_LINEAGES = (Round(150, 3, 3e-3), Round(170, 6, 3e-3))
FINE_TUNING = (Round(100, 3, 1e-3),)


def train_tracker(
    lineages: list[pd.DataFrame],
    dest: Path,
    *,
    start: Path | None = None,
    seed: int = 0,
    rounds: tuple[Round, ...] | None = None,
) -> None:
    """Write a cost model to `dest`, trained from nothing or from the model at `start`.

    Lineages are tables with id, t, z, y, x, parent and perhaps radius. They should be clean: missed, false,
    split and merged detections are added here, and simulated lineages are mixed in. Training from nothing
    begins on simulations alone, unless `rounds` are given.
    """
    tables = [_checked(table, number) for number, table in enumerate(lineages, 1)]
    if not tables:
        raise InputError("training the tracker needs at least one lineage")
    model = load_model(start) if start else CostModel({}) if rounds else _pretrained(seed)
    rounds = rounds or (FINE_TUNING if start else ON_LINEAGES)
    rng = np.random.default_rng(seed)
    model, examples = _learn(model, tables, rounds, rng)
    # These two judge the finished costs. Mistakes are rare, so they learn from the last round's as well.
    fresh = _gather(model, tables, -(-rounds[-1].movies // 2), rng)
    answers = {"false": examples.false + fresh.false, "confidence": examples.confidence + fresh.confidence}
    for name, pairs in answers.items():
        model.networks[name] = fit_classifier(name, pairs, model.networks.get(name), rng)
    training = {
        "detections": [len(table) for table in tables],
        "rounds": [asdict(round_) for round_ in rounds],
        "fine_tuned": start is not None,
        "seed": seed,
    }
    dest.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, dest, training)


@cache
def _pretrained(seed: int) -> CostModel:
    """It has seen no real lineage, so the models of a cross-validation can all start from it."""
    return _learn(CostModel({}), [], ON_SIMULATIONS, np.random.default_rng([seed, 1]))[0]


def _learn(
    model: CostModel, tables: list[pd.DataFrame], rounds: tuple[Round, ...], rng: Generator
) -> tuple[CostModel, Examples]:
    """The model with its event costs fitted, and the examples of the last round."""
    examples = Examples()
    for round_ in rounds:
        earlier = examples.lessons
        examples = _gather(model, tables, round_.movies, rng)
        fitted = fit_events(earlier + examples.lessons, model.networks, round_.epochs, round_.rate, rng)
        model = CostModel(model.networks | fitted)
    return model, examples


def _gather(model: CostModel, tables: list[pd.DataFrame], movies: int, rng: Generator) -> Examples:
    gathered = Examples()
    # Divisions are where the errors are, so lineages count by them more than by their length.
    weights = np.array([(table["parent"][table["parent"] != -1].duplicated().sum() + 1) ** 0.25 for table in tables])
    for index in range(movies):
        simulated = not tables or (index > 0 and rng.random() < SIMULATED_SHARE)
        lineage = (
            as_lineage(simulate_lineage(rng))
            if simulated
            else tables[rng.choice(len(tables), p=weights / weights.sum())]
        )
        movie = random_movie(lineage, CELLS_PER_MOVIE, rng)
        draft, final = observe(model, movie, 2, index % 12 < 11, rng)
        gathered.lessons += draft.lessons[::3] + final.lessons
        gathered.false += final.false
        gathered.confidence += final.confidence
    return gathered


def _checked(table: pd.DataFrame, number: int) -> pd.DataFrame:
    missing = [name for name in ("id", "t", *AXES, "parent") if name not in table]
    if missing:
        raise InputError(f"lineage {number} lacks the columns {', '.join(missing)}")
    numbers = table.select_dtypes("number")
    if any(name not in numbers for name in ("t", *AXES)):
        raise InputError(f"lineage {number} must hold numbers in t, z, y and x")
    lineage = as_lineage(table).reset_index(drop=True)
    if not lineage["id"].is_unique or not np.isfinite(lineage[AXES].to_numpy()).all():
        raise InputError(f"lineage {number} needs a unique id and a finite z, y and x in every row")
    parents, times = parent_rows(lineage), lineage["t"].to_numpy()
    linked = lineage["parent"].to_numpy() != -1
    if not linked.any():
        raise InputError(f"lineage {number} has no links to learn from; fill its parent column")
    if (linked & ((parents < 0) | (times[parents] >= times))).any():
        raise InputError(f"in lineage {number}, every parent must be -1 or the id of a row in an earlier frame")
    return lineage
