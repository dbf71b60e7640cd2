"""Training examples for the tracker, gathered by watching it run on movies whose truth is known.

Features depend on the tracker's own earlier decisions, so it must learn from the states that it gets into.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bigcell.tracking.lineage import run_passes
from bigcell.tracking.marginals import event_probabilities
from bigcell.tracking.model import EVENT_NETWORKS, CostModel, Problem
from bigcell.tracking.motion import follow_motion
from bigcell.tracking.passes import Outcome
from bigcell.training.tracker_movies import Movie
from bigcell.training.tracker_tables import as_frames

# Most events are plainly wrong, and would take most of the time to fit. A few of them are enough to keep them so.
HOPELESS = 1e-5
HOPELESS_KEPT = 0.1


@dataclass(frozen=True)
class Lesson:
    """The events of one step that are worth learning from."""

    inputs: dict[str, NDArray]  # for each of the EVENT_NETWORKS
    cover: csr_array
    true: NDArray


@dataclass
class Examples:
    lessons: list[Lesson] = field(default_factory=list)
    false: list[tuple[NDArray, NDArray]] = field(default_factory=list)  # features and answers
    confidence: list[tuple[NDArray, NDArray]] = field(default_factory=list)


class Observer(CostModel):
    """Answers as a model does, and notes each question with its true answer.

    Networks that are not trained yet are stood in for by distance alone.
    """

    def __init__(self, model: CostModel, movie: Movie, examples: Examples, rng: Generator) -> None:
        super().__init__(model.networks)
        self.parents, self.false = movie.table["parent"].to_numpy(), movie.table["false"].to_numpy()
        self.examples, self.rng = examples, rng

    def scores(self, problem: Problem) -> NDArray:
        if "link" in self.networks:
            scores = super().scores(problem)
        else:
            alone = np.zeros(problem.events.cover.shape[0])
            scores = np.concatenate([alone, 8 - 4 * problem.links[:, 1], 6 - 2 * np.exp(problem.divisions[:, 0])])
        self.examples.lessons.append(self._lesson(problem, scores))
        return scores

    def falseness(self, ids: NDArray, features: NDArray) -> NDArray:
        self.examples.false.append((features, self.false[ids]))
        return super().falseness(ids, features) if "false" in self.networks else np.zeros(len(ids))

    def confidence(self, parents: NDArray, ids: NDArray, features: NDArray) -> NDArray:
        self.examples.confidence.append((features, self.parents[ids] == parents))
        return np.ones(len(ids), np.float32)

    def _lesson(self, problem: Problem, scores: NDArray) -> Lesson:
        cover, true = problem.events.cover, self._true_events(problem)
        kept = true | (event_probabilities(cover, scores)[0] > HOPELESS) | (self.rng.random(len(true)) < HOPELESS_KEPT)
        kept[: cover.shape[0]] = True
        masks = zip(EVENT_NETWORKS, problem.events.split(kept, len(problem.tracks)), strict=True)
        inputs = {name: problem.inputs(name, np.flatnonzero(mask)) for name, mask in masks}
        return Lesson(inputs, cover[:, np.flatnonzero(kept)], true[kept])

    def _true_events(self, problem: Problem) -> NDArray:
        events = problem.events
        right = self.parents[problem.cell_ids[events.target]] == problem.track_ids[events.source]
        # Skipped frames can give a cell more than two children; then the two nearest count.
        divisions = _first_of_each(events.source[events.first], right[events.first] & right[events.second])
        right &= ~np.isin(events.source, events.source[events.first[divisions]])
        joined = np.concatenate([_first_of_each(events.source, right), divisions])
        nodes = events.cover.shape[0]
        used = events.cover @ np.concatenate([np.zeros(nodes, np.int8), joined])
        return np.concatenate([used == 0, joined])


def observe(model: CostModel, movie: Movie, passes: int, hindsight: bool, rng: Generator) -> list[Examples]:
    """Track `movie`, and give the examples of each pass."""
    examples = [Examples() for _ in range(passes)]
    drafts = (Outcome(step, matches) for step, matches in follow_motion(as_frames(movie.table)))
    observers: list[CostModel] = [Observer(model, movie, notes, rng) for notes in examples]
    for _ in run_passes(drafts, observers, movie.field, None, hindsight):
        pass
    return examples


def _first_of_each(groups: NDArray, marked: NDArray) -> NDArray:
    where = np.flatnonzero(marked)
    first = np.zeros(len(marked), bool)
    first[where[np.unique(groups[where], return_index=True)[1]]] = True
    return first
