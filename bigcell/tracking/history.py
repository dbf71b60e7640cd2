"""What a pass remembers: the tracks that may still continue, and what has been usual in this movie."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from bigcell.tracking.cloud import Cloud
from bigcell.tracking.vectors import length, median, rows

FADING = 0.93  # per frame
LEAP = 2.2  # typical forecast errors; a cell that moves further may have divided
SHRINKAGE = 0.4  # in log volume; so may one that loses more


@dataclass(frozen=True)
class Tracks:
    """The rows of the latest frame, followed by tracks that were lost in the frames just before it, and by
    the sisters that it may have missed."""

    serial: NDArray
    ids: NDArray
    t: NDArray  # when last seen
    positions: NDArray  # lost tracks drift with the flow
    spacing: NDArray
    nearest: NDArray
    rejected: NDArray
    volume: NDArray
    usual_volume: NDArray  # usual_*: running means along the track
    growth: NDArray  # last change in log volume
    brightness: NDArray
    move: NDArray  # last displacement
    residual: NDArray  # the same, less the flow
    usual_residual: NDArray
    restlessness: NDArray  # running mean of the residual's length over the typical one
    certainty: NDArray  # of the last link
    seen: NDArray  # detections since the lineage appeared
    age: NDArray  # frames since the track began
    born: NDArray  # 1 if it began in a division, so that its age is the cell's
    mother_age: NDArray  # the mother's age when she divided; 0 if unknown
    from_start: NDArray  # 1 if the lineage began when there was no earlier frame to come from
    supposed: NDArray  # whether it is such a sister; `serial`, `ids` and `t` are then the mother's

    def __len__(self) -> int:
        return len(self.serial)

    def take(self, chosen: NDArray) -> "Tracks":
        return Tracks(*(rows(getattr(self, field.name), chosen) for field in fields(self)))

    def followed_by(self, *others: "Tracks") -> "Tracks":
        return Tracks(*(np.concatenate([getattr(part, f.name) for part in (self, *others)]) for f in fields(self)))


@dataclass(frozen=True)
class Arrivals:
    """How a pass explains the rows of a frame."""

    parents: NDArray  # serial numbers, or -1
    certainty: NDArray  # of that parent; 0 without one
    appearing: NDArray  # probability of having no parent
    daughter: NDArray  # probability of coming from a division
    residual: NDArray  # (n, 3) displacement less the flow; 0 without a parent

    @classmethod
    def unexplained(cls, count: int) -> "Arrivals":
        zeros = np.zeros(count, np.float32)
        return cls(np.full(count, -1), zeros, zeros, zeros, np.zeros((count, 3), np.float32))


@dataclass(frozen=True)
class Habits:
    """Running statistics of the movie. They are the yardsticks that make the features free of units."""

    residual: float = 0.15  # median, in spacings
    axes: tuple[float, ...] = (1.0, 1.0, 1.0)  # each axis's mean share of it
    growth: float = 0.1  # mean absolute change in log volume; the median would be 0 for rounded sizes
    median_growth: float = 0.1
    flicker: float = 0.1  # median absolute change in brightness
    outliers: float = 0.02  # share of the residuals that are over four times the median
    cycle: float = 0.0  # median age of mothers; 0 until one has been followed from birth
    parting: float = 0.5  # median distance of a new daughter from her mother, in spacings
    inheritance: float = 0.5  # median share of the mother's volume that she has
    inequality: float = 0.25  # how far the logarithm of her share usually is from that
    daughters: int = 0  # how many those three rest on
    cells: float = 0.0  # these four are sums that fade with time
    appeared: float = 0.0
    ended: float = 0.0
    divided: float = 0.0


def begin_tracks(cloud: Cloud, from_start: bool) -> Tracks:
    """A new track for every row."""
    count = len(cloud)
    zeros, ones = np.zeros(count, np.float32), np.ones(count, np.float32)
    still = np.zeros((count, 3), np.float32)
    return Tracks(
        serial=cloud.first + np.arange(count),
        ids=cloud.ids,
        t=np.full(count, cloud.t),
        positions=cloud.positions,
        spacing=cloud.spacing,
        nearest=cloud.nearest,
        rejected=np.zeros(count, bool),
        volume=cloud.volume,
        usual_volume=cloud.volume,
        growth=zeros,
        brightness=cloud.brightness,
        move=still,
        residual=still,
        usual_residual=still,
        restlessness=ones,
        certainty=zeros,
        seen=ones,
        age=zeros,
        born=zeros,
        mother_age=zeros,
        from_start=ones * from_start,
        supposed=np.zeros(count, bool),
    )


def extend_tracks(old: Tracks, cloud: Cloud, sources: NDArray, arrivals: Arrivals, typical: NDArray) -> Tracks:
    """The tracks of a frame whose rows continue the rows `sources` of `old` (-1 for none)."""
    linked = sources >= 0
    i = np.maximum(sources, 0)
    daughter = linked & ((np.bincount(sources[linked], minlength=len(old))[i] > 1) | old.supposed[i])
    same = linked & ~daughter
    age = old.age[i] + (cloud.t - old.t[i]).astype(np.float32)
    usual_volume = (old.usual_volume[i] + cloud.volume) / 2
    unrest = np.minimum(length(arrivals.residual) / typical[i], 5)
    return replace(
        begin_tracks(cloud, False),
        usual_volume=np.where(same & ~np.isnan(usual_volume), usual_volume, cloud.volume),
        growth=or_zero(cloud.volume - old.volume[i]) * linked,
        move=(cloud.positions - rows(old.positions, i)).astype(np.float32) * linked[:, None],
        residual=arrivals.residual,
        usual_residual=(0.65 * rows(old.usual_residual, i) + 0.35 * arrivals.residual) * same[:, None],
        restlessness=np.where(same, 0.75 * old.restlessness[i] + 0.25 * unrest, 1),
        certainty=arrivals.certainty,
        seen=old.seen[i] * linked + 1,
        age=age * same,
        born=old.born[i] * same + daughter,
        mother_age=old.mother_age[i] * same + age * old.born[i] * daughter,
        from_start=old.from_start[i] * linked,
    )


def suppose_sisters(old: Tracks, new: Tracks, sources: NDArray, typical: NDArray) -> Tracks:
    """An only child that leapt or shrank may have a sister that was missed: her mirror image about the mother."""
    j = np.flatnonzero((sources >= 0) & (new.age > 0))
    i = sources[j]
    odd = (length(rows(new.residual, j)) > LEAP * typical[i]) | (new.growth[j] < -SHRINKAGE)
    odd &= new.t[j] - old.t[i] == 1
    seen, i = new.take(j[odd]), i[odd]
    return replace(
        seen,
        serial=old.serial[i],
        ids=old.ids[i],
        t=old.t[i],
        positions=seen.positions - 2 * seen.residual,
        usual_volume=seen.volume,
        move=seen.move - 2 * seen.residual,
        residual=-seen.residual,
        usual_residual=-seen.usual_residual,
        supposed=np.ones(len(i), bool),
    )


def update_habits(habits: Habits, old: Tracks, new: Tracks, sources: NDArray, arrivals: Arrivals, ended: int) -> Habits:
    steady = np.flatnonzero((sources >= 0) & (new.age > 0))
    daughters = np.flatnonzero((sources >= 0) & (new.age == 0) & ~old.supposed[sources])
    mothers = new.mother_age[daughters][new.mother_age[daughters] > 0]
    residuals = length(new.residual) / new.spacing
    outlying = np.count_nonzero(residuals[steady] > 4 * habits.residual)
    axes, cycle = np.array(habits.axes), habits.cycle
    if len(steady):
        spread = np.abs(rows(new.residual, steady)).sum(axis=0) + 1e-9
        axes += len(steady) / (len(steady) + 100) * (spread / spread.mean() - axes)
    if len(mothers):
        cycle += (len(mothers) / (len(mothers) + 10) if cycle else 1) * (median(mothers) - cycle)
    flicker = new.brightness[steady] - old.brightness[sources[steady]]
    growth = np.abs(new.volume[steady] - old.volume[sources[steady]])
    shares = new.volume[daughters] - old.volume[sources[daughters]]
    inheritance = blend(habits.inheritance, np.exp(shares), 0.1)
    return Habits(
        residual=blend(habits.residual, residuals[steady], 0.004),
        axes=tuple(axes),
        growth=_blend_mean(habits.growth, growth),
        median_growth=blend(habits.median_growth, growth, 0.01),
        flicker=blend(habits.flicker, np.abs(flicker), 0.01),
        outliers=(300 * habits.outliers + float(outlying)) / (300 + len(steady)),
        cycle=cycle,
        parting=blend(habits.parting, residuals[daughters], 0.02),
        inheritance=inheritance,
        inequality=_blend_mean(habits.inequality, np.abs(shares - np.log(inheritance))),
        daughters=habits.daughters + len(daughters),
        cells=FADING * habits.cells + len(new),
        appeared=FADING * habits.appeared + float(arrivals.appearing.sum()),
        ended=FADING * habits.ended + ended,
        divided=FADING * habits.divided + float(arrivals.daughter.sum()) / 2,
    )


def blend(usual: float, values: NDArray, least: float) -> float:
    """Move `usual` towards the median of the known `values`, the further the more of them there are."""
    values = values[~np.isnan(values)]
    if not len(values):
        return usual
    share = len(values) / (len(values) + 8)
    return usual ** (1 - share) * max(median(values), least) ** share


def _blend_mean(usual: float, changes: NDArray) -> float:
    """The same with the mean of changes in log volume, of which no single one may count for much."""
    changes = np.clip(changes[~np.isnan(changes)], 0.01, 0.7)
    return (12 * usual + float(changes.sum())) / (12 + len(changes))


def or_zero(values: NDArray) -> NDArray:
    return np.where(np.isnan(values), 0, values)
