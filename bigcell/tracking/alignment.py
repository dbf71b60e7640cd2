"""Rigid alignment of one frame's points with the next: drift, stage jumps and a turning specimen."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from bigcell.tracking.cloud import Cloud, nearest_rows
from bigcell.tracking.vectors import length, median

SAMPLE = 96
FEWEST_TO_TURN = 10  # fewer points fit some rotation by chance
FEWEST_TO_JUMP = 4
POOR_FIT = 0.36  # in spacings; unrelated frames give about 0.45


def align(before: Cloud, after: Cloud, guesses: list[NDArray], usual_misfit: float) -> tuple[NDArray, float]:
    """Displacements of the rows of `before`: the best guess, corrected by a rigid motion. Also their misfit.

    Earlier guesses are preferred. Large motions are searched for only if the fit is unusually poor.
    """
    sample = _sample(len(before))
    points, spacing = before.positions[sample], before.spacing[sample]

    def misfit(moved: NDArray) -> float:
        return float(np.minimum(after.tree.query(moved)[0] / spacing, 0.7).mean())

    misfits = [misfit(points + guess[sample]) * (1 + 0.05 * rank) for rank, guess in enumerate(guesses)]
    start = before.positions + guesses[int(np.argmin(misfits))]
    count = min(len(before), len(after))
    if count < FEWEST_TO_JUMP:
        return start - before.positions, min(misfits)
    turn, shift = np.eye(3), np.zeros(3)
    fit = misfit(start[sample])
    if count >= FEWEST_TO_TURN:
        # In a regular pattern many shifts fit locally, and only the outline tells them apart.
        drift = after.positions.mean(axis=0) - start.mean(axis=0)
        if (refit := misfit(start[sample] + drift)) < fit / 2:
            shift, fit = drift, refit
        fitted = _closest_point_fit(start[sample], after, turn, shift, rounds=3)
        # It can make things worse, as when most cells were missed in the later frame.
        if (refit := misfit(start[sample] @ fitted[0] + fitted[1])) < fit:
            (turn, shift), fit = fitted, refit
    if fit > min(POOR_FIT, 1.3 * usual_misfit + 0.1):
        motions = list(_large_motions(before, after, count >= FEWEST_TO_TURN))
        misfits = [misfit(points @ turn + shift) for turn, shift in motions]
        best = int(np.argmin(misfits))
        # The fewer the points, the likelier that one of many tries fits by chance.
        if misfits[best] < fit * (0.9 - 1 / np.sqrt(min(count, SAMPLE))):
            start, (turn, shift), fit = before.positions, motions[best], misfits[best]
    return start @ turn + shift - before.positions, fit


def _closest_point_fit(
    points: NDArray, after: Cloud, turn: NDArray, shift: NDArray, rounds: int
) -> tuple[NDArray, NDArray]:
    """Iterative closest points, with less weight on distant matches. Points move to `x @ turn + shift`."""
    for _ in range(rounds):
        distances, found = after.tree.query(points @ turn + shift)
        weights = 1 / (1 + (distances / (2 * median(distances) + 1e-9)) ** 2) ** 2
        weights /= weights.sum()
        matches = after.positions[found]
        centre, new_centre = weights @ points, weights @ matches
        covariance = ((points - centre) * weights[:, None]).T @ (matches - new_centre)
        # The added identity keeps points on a line or a plane from being spun or mirrored about it.
        left, _, right = np.linalg.svd(covariance + (1e-4 * np.abs(covariance).max() + 1e-12) * np.eye(3))
        if np.linalg.det(left @ right) > 0:
            turn = left @ right
        shift = new_centre - centre @ turn
    return turn, shift


def _large_motions(before: Cloud, after: Cloud, turning: bool) -> Iterator[tuple[NDArray, NDArray]]:
    centre, new_centre = before.positions.mean(axis=0), after.positions.mean(axis=0)
    outwards = before.positions[np.argsort(length(before.positions - centre), kind="stable")]
    # Tissue that fills the field keeps its centre through a jump, so also try the shifts that take a few
    # central cells onto each cell around them.
    landings = after.positions[nearest_rows(after.tree, new_centre, 200)[1][0]]
    shifts = np.vstack([new_centre - centre, (landings[:, None] - outwards[:3]).reshape(-1, 3)])
    distances = after.tree.query(outwards[:24] + shifts[:, None])[0]
    promising = np.argsort(np.minimum(distances, median(before.spacing)).sum(axis=1), kind="stable")[:3]
    starts = [(np.eye(3), shift) for shift in shifts[[0, *promising]]]
    if not turning:
        yield from starts
        return
    for axis in np.eye(3)[: 1 if before.flat else 3]:
        for degrees in (-40, -20, 20, 40):
            turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
            starts.append((turn, new_centre - centre @ turn))
    for turn, shift in starts:
        # A wrong angle displaces the central cells least, so the fit starts with them and grows outwards.
        count = 8
        while count < len(outwards):
            count = min(4 * count, len(outwards))
            turn, shift = _closest_point_fit(outwards[_sample(count)], after, turn, shift, rounds=4)
        yield turn, shift


def _sample(count: int) -> NDArray:
    return np.linspace(0, count - 1, min(SAMPLE, count)).astype(int)
