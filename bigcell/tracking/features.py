"""What the cost model sees. Every feature is free of units, of order one, and 0 where it is unknown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.candidates import Events, Forecast
from bigcell.tracking.cloud import Cloud
from bigcell.tracking.hindsight import LOOKAHEAD, Future
from bigcell.tracking.history import Arrivals, Habits, Tracks, or_zero
from bigcell.tracking.model import Problem, beside_movie
from bigcell.tracking.vectors import dot, length, median, rows

CHUNK = 16_384  # events at a time, so that intermediate arrays stay small


@dataclass(frozen=True)
class Scene:
    """All that is known at one step."""

    before: Cloud
    cloud: Cloud
    tracks: Tracks
    expected: Forecast
    habits: Habits
    future: Future
    field: NDArray | None


def describe(scene: Scene, events: Events) -> Problem:
    return Problem(
        events=events,
        track_ids=scene.tracks.ids,
        cell_ids=scene.cloud.ids,
        movie=movie_features(scene.cloud, scene.before, scene.habits, scene.future),
        tracks=track_features(scene),
        cells=cell_features(scene.cloud, scene.habits, scene.future, scene.field),
        links=_in_chunks(partial(link_features, scene, events), len(events.source)),
        divisions=_in_chunks(partial(division_features, scene, events), len(events.first)),
    )


def movie_features(cloud: Cloud, before: Cloud | None, habits: Habits, future: Future) -> NDArray:
    cells = habits.cells + future.cells
    known = cloud.volume[np.isfinite(cloud.volume)]
    values = [
        before is None,
        cloud.flat,
        len(known) / len(cloud),
        np.isfinite(cloud.brightness).mean(),
        future.frames / LOOKAHEAD,
        future.frames > 0,
        3 / (2 + len(cloud)),
        np.tanh(4 * np.log(len(cloud) / len(before))) if before else 0,
        np.log(cloud.t - before.t) if before else 0,
        np.log(habits.residual / 0.15),
        np.log(habits.growth / 0.1) / 2,
        np.log(habits.median_growth / habits.growth),
        # Sizes tell cells apart only if they differ more between cells than between frames.
        np.log(known.std() / habits.growth + 0.3) / 2 if len(known) > 2 else 0,
        np.log(2 * habits.inheritance) * 2,
        np.log(habits.inequality / 0.25),
        30 / (30 + cells),
        np.log((habits.appeared + future.appeared + 0.3) / (cells + 30) + 2e-4) / 2 + 2,
        np.log((habits.ended + 0.3) / (habits.cells + 30) + 2e-4) / 2 + 2,
        np.log(habits.outliers + 0.003) / 2 + 2,
        np.log(habits.parting / 0.5),
        6 / (6 + habits.daughters),
        np.log((habits.divided + future.divided + 0.6) / (cells + 30) + 1e-3) / 2 + 2,
    ]
    return np.array(values, np.float32)


def track_features(scene: Scene) -> NDArray:
    tracks, flow, typical = scene.tracks, scene.expected.flow, scene.expected.typical
    missed = scene.before.t - tracks.t
    age = tracks.age + (scene.cloud.t - tracks.t)
    cycle = scene.habits.cycle
    return _table(
        (missed > 0) & ~tracks.supposed,
        missed / 2 * ~tracks.supposed,
        2 * tracks.supposed,
        _ratio(typical, 0.15 * tracks.spacing),
        _ratio(flow.scatter, typical),
        _ratio(length(flow.near), typical),
        np.sqrt(flow.dividing) * 2,
        _ratio(tracks.nearest, tracks.spacing),
        _ratio(tracks.spacing, median(scene.before.spacing)),
        _ratio(length(tracks.residual), typical) * (tracks.seen > 1),
        _ratio(length(tracks.usual_residual), typical) * (tracks.seen > 1),
        np.log(tracks.restlessness + 0.1),
        tracks.certainty,
        _doubt(tracks.certainty) / 2,
        2 / tracks.seen,
        tracks.from_start / tracks.seen,
        tracks.born,
        2 * tracks.born / age,
        np.log(np.minimum(age, 60)) / 2,
        _ratio(age, cycle) if cycle else 0,
        _ratio(age, tracks.mother_age + 1e-3) * (tracks.mother_age > 0),
        _soft(tracks.growth * 3),
        _soft((tracks.volume - tracks.usual_volume) * 5),
        tracks.volume - _around(scene.before, scene.before.volume, len(tracks)),
        _girth(tracks.volume, tracks.spacing, scene.cloud.flat),
        tracks.brightness,
        *_borders(tracks.positions + flow.near, tracks.spacing, scene.cloud, scene.field),
    )


def cell_features(cloud: Cloud, habits: Habits, future: Future, field: NDArray | None) -> NDArray:
    typical = habits.residual * cloud.spacing
    return _table(
        _ratio(cloud.nearest, cloud.spacing),
        _ratio(cloud.spacing, median(cloud.spacing)),
        cloud.volume - _around(cloud, cloud.volume, len(cloud)),
        cloud.volume - cloud.volume[cloud.neighbours[:, 0]] if len(cloud) > 1 else 0,
        _girth(cloud.volume, cloud.spacing, cloud.flat),
        cloud.brightness,
        1 - future.survived / future.frames if future.frames else 0,
        (future.survived == 0) * (future.frames > 0),
        future.certainty,
        _doubt(future.certainty) / 2 if future.frames else 0,
        future.divides_next,
        future.divides_soon,
        _ratio(length(future.residual), typical) * (future.certainty > 0),
        _ratio(length(future.usual_residual), typical) * (future.survived > 0),
        _soft(future.growth * 3),
        _soft((future.usual_volume - cloud.volume) * 3),
        *_borders(cloud.positions, cloud.spacing, cloud, field),
    )


def link_features(scene: Scene, events: Events, chunk: slice) -> NDArray:
    tracks, cloud, future, habits = scene.tracks, scene.cloud, scene.future, scene.habits
    i, j, residual, flow = (
        events.source[chunk],
        events.target[chunk],
        events.residual[chunk],
        scene.expected.flow,
    )
    typical, distance = scene.expected.typical[i], length(residual)
    move = residual + rows(flow.near, i)
    last, usual = rows(tracks.residual, i), rows(tracks.usual_residual, i)
    coming, usual_coming = rows(future.residual, j), rows(future.usual_residual, j)
    growth = cloud.volume[j] - tracks.volume[i]
    flicker = cloud.brightness[j] - tracks.brightness[i]
    return _table(
        _ratio(distance, typical),
        np.minimum(distance / typical, 16) / 4,
        _ratio(distance, 0.3 * tracks.spacing[i]),
        _ratio(length(residual / (np.array(habits.axes, np.float32) + 0.05)), typical),
        _ratio(length(move - rows(flow.wide, i)), typical),
        _ratio(length(move), typical),
        _ratio(length(move - rows(tracks.move, i)), typical),
        _ratio(length(residual - last), typical),
        _ratio(length(residual - coming), typical),
        _ratio(length(residual - (usual + usual_coming) / 2), typical),
        # Errors of position cancel over three steps.
        _ratio(length(residual + (last + coming) / 2), typical),
        _along(residual, last, typical),
        _along(residual, usual, typical),
        _along(residual, coming, typical),
        _along(residual, usual_coming, typical),
        _ratio(cloud.spacing[j], tracks.spacing[i]) * 3,
        _ratio(cloud.nearest[j] + typical, tracks.nearest[i] + typical) * 2,
        _soft(growth * 3),
        np.log1p(np.abs(growth) / habits.growth),
        _soft((future.usual_volume[j] - tracks.usual_volume[i]) * 3),
        np.log1p(np.abs(future.usual_volume[j] - tracks.usual_volume[i]) / habits.growth),
        _soft(flicker * 3),
        np.log1p(np.abs(flicker) / habits.flicker),
    )


def division_features(scene: Scene, events: Events, chunk: slice) -> NDArray:
    tracks, cloud, future = scene.tracks, scene.cloud, scene.future
    first, second = events.first[chunk], events.second[chunk]
    i, j, k = events.source[first], events.target[first], events.target[second]
    near, far = rows(events.residual, first), rows(events.residual, second)
    typical, spacing = scene.expected.typical[i], tracks.spacing[i]
    middle, axis = (near + far) / 2, far - near
    apart, off_centre = length(axis), length(middle)
    imbalance = cloud.volume[k] - cloud.volume[j]
    centre_of_mass = middle + np.tanh(or_zero(imbalance) / 2)[:, None] * axis / 2
    parting = rows(future.residual, k) - rows(future.residual, j)
    usual_parting = rows(future.usual_residual, k) - rows(future.usual_residual, j)
    growth = _sum_of_logs(cloud.volume[j], cloud.volume[k]) - tracks.volume[i]
    surplus = growth - float(np.log(2 * scene.habits.inheritance))
    usual_growth = _sum_of_logs(future.usual_volume[j], future.usual_volume[k]) - tracks.usual_volume[i]
    return _table(
        _ratio(off_centre, typical),
        _ratio(off_centre, 0.3 * spacing),
        _ratio(length(centre_of_mass), typical),
        _ratio(length(middle - rows(tracks.usual_residual, i)), typical),
        _ratio(length(near), typical),
        _ratio(length(far), typical),
        _ratio(apart, spacing) * 2,
        _ratio(apart, 4 * typical),
        _ratio(apart, 2 * scene.habits.parting * spacing) * 2,
        _soft(surplus * 3),
        np.log1p(np.abs(surplus) / scene.habits.inequality),
        np.log1p(np.abs(imbalance) / scene.habits.inequality),
        _ratio(2 * apart, cloud.nearest[j] + cloud.nearest[k] + 0.01 * spacing) * 2,
        _ratio(2 * apart, cloud.spacing[j] + cloud.spacing[k]) * 2,
        _girth(tracks.volume[i], apart + 0.05 * spacing, cloud.flat),
        _along(near, far, typical),
        np.abs(_along(axis, middle, typical)),
        np.abs(_along(axis, rows(tracks.residual, i), typical)),
        _along(axis, parting, typical),
        _along(axis, usual_parting, typical),
        _ratio(length(axis + parting), apart + 0.01 * spacing) * 3,
        _soft(growth * 3),
        np.log1p(np.abs(growth) / scene.habits.growth),
        _soft(usual_growth * 3),
        _soft(imbalance * 3),
        np.log1p(np.abs(imbalance) * 8),
        np.log1p(np.abs(future.usual_volume[j] - future.usual_volume[k]) * 8),
        np.abs(future.growth[j] - future.growth[k]) * 2,
        # The pieces of a nucleus that was cut in two do not both last, and the one that does is whole again.
        (np.minimum(future.survived[j], future.survived[k]) == 0) * (future.frames > 0),
        np.exp(-5 * np.abs(np.maximum(future.usual_volume[j], future.usual_volume[k]) - tracks.usual_volume[i])),
        np.log1p(np.abs(cloud.brightness[j] - cloud.brightness[k]) / scene.habits.flicker),
        _soft(((cloud.brightness[j] + cloud.brightness[k]) / 2 - tracks.brightness[i]) * 3),
    )


def orphan_features(
    cloud: Cloud, new: Tracks, orphans: NDArray, arrivals: Arrivals, movie: NDArray, cells: NDArray
) -> NDArray:
    """For rows without a parent. A piece of its nearest neighbour makes up what that one has just lost."""
    host = cloud.neighbours[orphans, 0] if len(cloud) > 1 else orphans
    linked = arrivals.parents[host] >= 0
    together = _sum_of_logs(cloud.volume[orphans], cloud.volume[host]) - cloud.volume[host] + new.growth[host]
    own = _table(
        arrivals.appearing[orphans],
        linked,
        _soft(new.growth[host] * 3),
        2 * np.exp(-5 * np.abs(together)) * linked,
        _girth(cloud.volume[host], cloud.nearest[orphans] + 0.05 * cloud.spacing[orphans], cloud.flat),
    )
    return beside_movie(movie, own, rows(cells, orphans))


def confidence_features(
    problem: Problem, chosen: NDArray, likelihood: NDArray, arrivals: Arrivals, earlier: Arrivals
) -> Iterator[tuple[NDArray, NDArray]]:
    """Chunks of the `chosen` links with their features, given each link's `likelihood` and the last two passes."""
    if not len(chosen):
        return
    events, tracks = problem.events, len(problem.tracks)
    children = np.bincount(events.source[chosen], minlength=tracks)
    # Chances that the track has elsewhere are doubts about this link too.
    elsewhere = np.bincount(events.source, likelihood, tracks)
    elsewhere -= np.bincount(events.source[chosen], likelihood[chosen], tracks)
    for start in range(0, len(chosen), CHUNK):
        links = chosen[start : start + CHUNK]
        i, j, p = events.source[links], events.target[links], likelihood[links]
        own = _table(
            np.log(p + 1e-4) / 3,
            _doubt(p),
            _doubt(1 - np.abs(elsewhere[i])),
            arrivals.daughter[j],
            children[i] - 1,
            earlier.parents[j] != arrivals.parents[j],
            _doubt(earlier.certainty[j]),
            problem.links[links, 0],
        )
        yield links, beside_movie(problem.movie, own, rows(problem.tracks, i), rows(problem.cells, j))


def _in_chunks(features: Callable[[slice], NDArray], count: int) -> NDArray:
    head = features(slice(CHUNK))
    table = np.empty((count, head.shape[1]), np.float32)
    for start in range(0, count, CHUNK):
        table[start : start + CHUNK] = features(slice(start, start + CHUNK)) if start else head
    return table


def _table(*columns: NDArray | float) -> NDArray:
    table = np.empty((len(columns), np.size(columns[0])), np.float32)
    for index, column in enumerate(columns):
        table[index] = column
    table[np.isnan(table)] = 0
    return np.ascontiguousarray(np.clip(table, -5, 5, out=table).T)


def _ratio(value: NDArray, unit: NDArray | float) -> NDArray:
    return np.log(value / unit + 0.1)


def _doubt(certainty: NDArray) -> NDArray:
    return np.log(np.maximum(1 - certainty, 0) + 1e-5) / 3 + 2


def _soft(value: NDArray) -> NDArray:
    return np.copysign(np.log(1 + np.abs(value)), value)


def _sum_of_logs(a: NDArray, b: NDArray) -> NDArray:
    return a + np.log(1 + np.exp(b - a))


def _along(a: NDArray, b: NDArray, typical: NDArray) -> NDArray:
    """The cosine between two vectors, fading to 0 when they are too short to have a direction."""
    return dot(a, b) / (np.sqrt(dot(a, a) * dot(b, b)) + 0.3 * typical**2)


def _girth(volume: NDArray, distance: NDArray, flat: bool) -> NDArray | float:
    """A cell's width over a distance. In 2D a volume is only proportional to the area, so it is unknown."""
    return 0 if flat else 2 * (volume / 3 - np.log(distance)) + 1


def _around(cloud: Cloud, values: NDArray, count: int) -> NDArray:
    """The mean of `values` over each row's neighbours, then the frame's for `count` rows in all."""
    result = np.full(count, np.nan, np.float32)
    if len(cloud) > 1:
        width = cloud.neighbours.shape[1]
        result[: len(cloud)] = values[cloud.neighbours] @ np.full(width, 1 / width, np.float32)
        result[len(cloud) :] = median(values)
    return result


def _borders(positions: NDArray, spacing: NDArray, cloud: Cloud, field: NDArray | None) -> list[NDArray | float]:
    """How close positions are to leaving the box around the frame's cells, and the imaged field."""

    def closeness(low: NDArray, high: NDArray) -> NDArray:
        inside = np.full(len(positions), np.inf)
        for axis in range(1 if cloud.flat else 0, 3):
            along = positions[:, axis]
            inside = np.minimum(inside, np.minimum(along - low[axis], high[axis] - along))
        return np.exp(-2 * np.clip(inside / spacing, -0.4, 5))

    return [closeness(cloud.tree.mins, cloud.tree.maxes), 0 if field is None else 2 * closeness(*field)]
