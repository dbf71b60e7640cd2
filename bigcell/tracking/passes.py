"""One pass of linking over a stream of steps. Each pass knows what the one before made of later frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking import features
from bigcell.tracking.candidates import Events, forecast, list_events
from bigcell.tracking.cloud import Cloud
from bigcell.tracking.features import Scene
from bigcell.tracking.flow import Matches
from bigcell.tracking.frames import LONGEST_LINK
from bigcell.tracking.hindsight import LOOKAHEAD, Future, look_ahead, with_following
from bigcell.tracking.history import (
    Arrivals,
    Habits,
    Tracks,
    begin_tracks,
    extend_tracks,
    suppose_sisters,
    update_habits,
)
from bigcell.tracking.marginals import SCORE_LIMIT, event_probabilities
from bigcell.tracking.model import CostModel
from bigcell.tracking.motion import Motion, Step
from bigcell.tracking.rules import given_parents, obey
from bigcell.tracking.solve import solve
from bigcell.tracking.vectors import best_of_groups, length, rows

COST_UNIT = 1e-3  # nats; the solver's costs are whole multiples
RULED_OUT = 10**6  # the cost of an end or an appearance that goes against the rules
REJECT_ABOVE = 0.7  # losing a cell is worse than keeping a false one
SAME_SIZE = 0.3  # in log volume


@dataclass(frozen=True)
class Outcome:
    """What a pass makes of one step."""

    step: Step
    matches: Matches | None
    arrivals: Arrivals | None = None
    rejected: NDArray | None = None
    optimality_gap: float = 0.0


@dataclass
class PassMemory:
    waiting: list[Outcome] = field(default_factory=list)
    habits: Habits = field(default_factory=Habits)
    tracks: Tracks | None = None


@dataclass
class Pass:
    """Draft passes take each detection's likeliest parent. The `final` one solves each step as a whole,
    calibrates the confidence and, if it looks ahead, rejects false detections."""

    model: CostModel
    field: NDArray | None
    max_distance: float | None
    lookahead: int  # frames
    final: bool
    memory: PassMemory

    def run(self, earlier: Iterable[Outcome]) -> Iterator[Outcome]:
        # A loop's variables would keep a finished frame in memory while the next is made.
        return starmap(self._step, with_following(earlier, self.lookahead, self.memory.waiting))

    def _step(self, draft: Outcome, following: list[Outcome]) -> Outcome:
        cloud = draft.step.cloud
        if cloud is None:
            return draft
        future = look_ahead(cloud, [(o.step.cloud, o.arrivals) for o in following if o.step.cloud and o.arrivals])
        if draft.step.motion is None or draft.matches is None:
            return self._begin(draft.step, cloud, future)
        return self._link(draft, cloud, draft.step.motion, draft.matches, future)

    def _field_of(self, cloud: Cloud) -> NDArray | None:
        return self.field if cloud.field is None else cloud.field

    def _begin(self, step: Step, cloud: Cloud, future: Future) -> Outcome:
        arrivals = Arrivals.unexplained(len(cloud))
        movie = features.movie_features(cloud, None, self.memory.habits, future)
        cells = features.cell_features(cloud, self.memory.habits, future, self._field_of(cloud))
        new = begin_tracks(cloud, True)
        rejected = self._reject(cloud, future, new, arrivals, movie, cells) & (future.frames > 0)
        self.memory.tracks = replace(new, rejected=rejected)
        return Outcome(step, None, arrivals, rejected)

    def _link(self, draft: Outcome, cloud: Cloud, motion: Motion, matches: Matches, future: Future) -> Outcome:
        tracks, habits, rules = self.memory.tracks, self.memory.habits, cloud.rules
        assert tracks is not None
        expected = forecast(tracks, motion, matches, cloud, habits)
        scene = Scene(motion.before, cloud, tracks, expected, habits, future, self._field_of(cloud))
        given = given_parents(rules, tracks, cloud) if rules else None
        events = list_events(tracks, expected, cloud, self.max_distance, given)
        problem = features.describe(scene, events)
        scores = self.model.scores(problem)
        if rules:
            scores = obey(rules, scores, events, tracks, cloud)
        _, appearing, single, dividing = events.split(event_probabilities(events.cover, scores)[0], len(tracks))
        as_daughter = _per_link(events, dividing)
        likelihood = np.minimum(single + as_daughter, 1)

        gap = 0.0
        if self.final:
            chosen, gap = _solve_step(events, scores, len(tracks))
        else:
            chosen = best_of_groups(events.target, likelihood, len(cloud))
            chosen = chosen[chosen >= 0]
            chosen = chosen[likelihood[chosen] > appearing[events.target[chosen]]]
        i, j = events.source[chosen], events.target[chosen]
        sources = _spread(i, j, len(cloud), -1)
        certainty = likelihood[chosen].astype(np.float32)
        arrivals = Arrivals(
            parents=_spread(tracks.serial[i], j, len(cloud), -1),
            certainty=_spread(certainty, j, len(cloud), 0),
            appearing=appearing.astype(np.float32),
            daughter=np.bincount(events.target, as_daughter, len(cloud)).astype(np.float32),
            residual=_spread(rows(events.residual, chosen), j, len(cloud), 0),
        )
        new = extend_tracks(tracks, cloud, sources, arrivals, expected.typical)
        rejected = self._reject(cloud, future, new, arrivals, problem.movie, problem.cells)
        if self.final:
            confidence = np.full(len(cloud), np.nan, np.float32)
            earlier = draft.arrivals or arrivals
            for links, evidence in features.confidence_features(problem, chosen, likelihood, arrivals, earlier):
                i, j = events.source[links], events.target[links]
                confidence[j] = self.model.confidence(tracks.ids[i], cloud.ids[j], evidence)
            if given is not None:
                confidence[given >= 0] = 1
            step = replace(draft.step, motion=None)
            outcome = Outcome(step, None, replace(arrivals, certainty=confidence), rejected, gap)
        else:
            outcome = Outcome(draft.step, _matches(scene, events, single, as_daughter), arrivals)
        del problem  # the largest thing in memory, and the tracks are about to be copied
        self._advance(scene, replace(new, rejected=rejected), sources, arrivals)
        return outcome

    def _reject(
        self, cloud: Cloud, future: Future, new: Tracks, arrivals: Arrivals, movie: NDArray, cells: NDArray
    ) -> NDArray:
        rejected = np.zeros(len(cloud), bool)
        if self.final and self.lookahead:
            orphans = np.flatnonzero(arrivals.parents < 0)
            evidence = features.orphan_features(cloud, new, orphans, arrivals, movie, cells)
            rejected[orphans] = self.model.falseness(cloud.ids[orphans], evidence) > REJECT_ABOVE
            # Debris vanishes and a piece grows back. What lasts at its own size is a cell, however small.
            rejected &= ~((future.survived == LOOKAHEAD) & (np.abs(future.usual_volume - cloud.volume) < SAME_SIZE))
            if cloud.rules:
                rejected &= ~np.isin(cloud.ids, cloud.rules.cells)
        return rejected

    def _advance(self, scene: Scene, new: Tracks, sources: NDArray, arrivals: Arrivals) -> None:
        old, cloud = scene.tracks, scene.cloud
        lost = ~old.rejected & ~old.supposed & (cloud.t - old.t < LONGEST_LINK)
        lost[sources[sources >= 0]] = False
        ended = int(np.count_nonzero(lost[: len(scene.before)]))
        self.memory.habits = update_habits(scene.habits, old, new, sources, arrivals, ended)
        waiting = cloud.rules.waiting if cloud.rules else np.zeros(0, np.int64)
        if len(waiting):
            # A mother that has just had one child stays on as its missed sister.
            kept_on = np.isin(old.ids, waiting) & ~lost
            old, lost = replace(old, supposed=old.supposed | kept_on), lost | kept_on
        drifting = old.take(np.flatnonzero(lost))
        unseen = [replace(drifting, positions=drifting.positions + scene.expected.flow.near[lost])]
        if self.lookahead:
            sisters = suppose_sisters(old, new, sources, scene.expected.typical)
            unseen.append(sisters.take(np.flatnonzero(~np.isin(sisters.ids, waiting))) if len(waiting) else sisters)
        self.memory.tracks = new.followed_by(*unseen)


def _solve_step(events: Events, scores: NDArray, tracks: int) -> tuple[NDArray, float]:
    """The links of the best set of events, and the optimality gap in nats."""
    costs = np.round(np.clip(scores, -SCORE_LIMIT, SCORE_LIMIT) / -COST_UNIT).astype(np.int64)
    possible = scores > -np.inf
    if possible.all():
        taken, gap = solve(events.cover, costs, tracks)
    else:
        # The solver needs each row's own column, so those are made dear; the others go.
        costs[~possible] = RULED_OUT
        possible[: events.cover.shape[0]] = True
        taken = np.zeros(len(costs), bool)
        taken[possible], gap = solve(events.cover[:, np.flatnonzero(possible)], costs[possible], tracks)
    _, _, single, dividing = events.split(taken, tracks)
    return np.flatnonzero(single + _per_link(events, dividing)), gap * COST_UNIT


def _per_link(events: Events, of_divisions: NDArray) -> NDArray:
    """For each link, the sum over the divisions that it is part of."""
    count = len(events.source)
    return np.bincount(events.first, of_divisions, count) + np.bincount(events.second, of_divisions, count)


def _spread(values: NDArray, where: NDArray, count: int, fill: float) -> NDArray:
    result = np.full((count, *values.shape[1:]), fill, values.dtype)
    result[where] = values
    return result


def _matches(scene: Scene, events: Events, single: NDArray, as_daughter: NDArray) -> Matches:
    """The expected move of each row of the frame before, for the next pass's flow."""
    count, expected = len(scene.before), scene.expected

    def per_track(values: NDArray) -> NDArray:
        return np.bincount(events.source, values, count)[:count].astype(np.float32)

    shares = single + as_daughter / 2
    total = per_track(shares)
    residual = np.column_stack([per_track(shares * along) for along in events.residual.T])
    residual /= total[:, None] + 1e-6
    trust = 1 / (1 + (length(residual) / (4 * expected.typical[:count])) ** 2)
    return Matches(expected.flow.near[:count] + residual, np.minimum(total, 1) * trust, per_track(as_daughter / 2))
