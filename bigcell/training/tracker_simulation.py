"""Made-up lineages, for the kinds of tissue and motion that the real ones lack."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial import cKDTree

WIDTH = 10.0  # micrometres; cells closer than this push each other apart


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def simulate_lineage(rng: Generator) -> pd.DataFrame:
    """Packed or scattered cells that push, flow, wander and divide: id, t, z, y, x, parent."""
    scattered = rng.random() < 0.3
    axes = np.array([rng.random() < (0.25 if scattered else 0.85), 1, 1])
    count, cycle = int(between(rng, 3, 200)), between(rng, 14, 150)
    jitter, crawl, persistence = between(rng, 0.05, 1.2), between(rng, 0.02, 0.9), rng.uniform(0.3, 0.95)
    stiffness, parting, pitch = rng.uniform(0.05, 0.4), between(rng, 2, 8), rng.choice([5.5, 6, 7, 12])
    irregularity, sloppiness = between(rng, 0.05, 0.4), between(rng, 0.05, 0.4)
    deaths, variety, currents = rng.choice([0, 0, 0.003]), rng.uniform(0, 0.4), between(rng, 0.03, 1.5)
    if scattered:  # as in a dish, where cells crawl at their own pace and over each other
        count, cycle, pitch = int(between(rng, 8, 150)), between(rng, 30, 300), between(rng, 12, 90)
        jitter, crawl, parting = between(rng, 0.02, 1), between(rng, 0.2, 4), between(rng, 1.5, 14)
        stiffness, variety, currents = rng.uniform(0, 0.15), rng.uniform(0.1, 0.8), between(rng, 0.01, 0.4)
        sloppiness = between(rng, 0.1, 0.7)
    waves = rng.normal(size=(3, 3)) * 2 * np.pi / between(rng, 80, 500)
    swirl, phases = rng.normal(size=(3, 3)) * currents, rng.uniform(0, 7, 3)

    positions = _founders(count, axes, pitch, rng)
    velocities, pace = rng.normal(size=(count, 3)) * crawl, np.exp(rng.normal(0, variety, count))
    countdown, age, parents = rng.uniform(0, cycle, count), np.full(count, 9), np.full(count, -1)
    cleaving = not scattered and rng.random() < 0.35
    if cleaving:  # an embryo that does not grow, and whose cells divide at about the same time
        cycle, irregularity = between(rng, 8, 45), between(rng, 0.01, 0.2)
        countdown = cycle * (rng.uniform(0.2, 0.8) + rng.normal(0, 2 * irregularity, count)).clip(0.02)
    # In epithelia a nucleus travels to the surface to divide, and its daughters travel back. In a dish a cell
    # stops to divide, and its daughters go on parting.
    mitotic_travel, bursts = rng.choice([0, 0.1, 0.5, 1, 2]), rng.choice([0, 0.01, 0.05])
    stopping, recoil = rng.choice([1, 1, 0.3]), rng.choice([0, between(rng, 0.1, 1.5 if scattered else 0.4)])

    frames, first_id = [], 0
    for t in range(-8, 40):  # the first steps only let the cells settle
        _push_apart(positions, 0.4 if t < 0 else stiffness)
        if t < 0:
            continue
        kicks = rng.normal(size=positions.shape) * crawl * np.sqrt(1 - persistence**2) * pace[:, None]
        kicks *= np.where(rng.random((len(kicks), 1)) < bursts, 6, 1)
        velocities = (persistence * velocities + kicks) * np.where(countdown < 4, stopping, 1)[:, None]
        mitotic = (countdown < 2) | (age < 2)
        positions += rng.normal(size=positions.shape) * mitotic_travel * mitotic[:, None] * axes
        flow = np.sin(positions @ waves + phases + t / 15) @ swirl
        positions += (velocities + flow + rng.normal(size=positions.shape) * jitter) * axes
        velocities *= np.where(age < 3, 0.6, 1)[:, None]

        countdown, age = countdown - 1, age + 1
        copies = np.where(countdown < 0, 2, rng.random(len(positions)) >= deaths) if t else np.ones(count, int)
        if not 0 < copies.sum() < 600:
            break
        state = (positions, velocities, pace, countdown, age, parents)
        positions, velocities, pace, countdown, age, parents = (np.repeat(a, copies, 0) for a in state)
        # Lengths stay in cell widths, so an embryo of ever smaller cells expands here and is scaled back below.
        scale = (len(positions) / count) ** (cleaving / axes.sum())
        positions *= (len(positions) / len(copies)) ** (cleaving / axes.sum())
        sisters = np.cumsum(copies)[copies == 2] - 2
        apart = rng.normal(size=(len(sisters), 3)) * axes
        apart *= (parting * np.exp(rng.normal(0, sloppiness, len(sisters))) / np.linalg.norm(apart, axis=1))[:, None]
        for born, sign in ((sisters, 1), (sisters + 1, -1)):
            positions[born] += sign * apart * np.exp(rng.normal(0, sloppiness / 2, (len(born), 1)))
            velocities[born] += sign * apart * recoil * rng.uniform(0.3, 1.7, (len(born), 1))
            age[born] = 0
            countdown[born] = cycle * np.exp(rng.normal(0, irregularity, len(born)))

        ids = first_id + np.arange(len(positions))
        first_id += len(ids)
        frames.append(np.column_stack([ids, np.full(len(ids), t), positions / scale, parents]))
        parents = ids
    table = pd.DataFrame(np.concatenate(frames), columns=["id", "t", "z", "y", "x", "parent"])
    return table.astype({"id": int, "t": int, "parent": int})


def _founders(count: int, axes: NDArray, pitch: float, rng: Generator) -> NDArray:
    """Random places in a disc, a ball or a hollow ball."""
    directions = rng.normal(size=(count, 3)) * axes
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    if axes[0] and rng.random() < 0.3:
        return directions * pitch / 2.2 * np.sqrt(count)
    return directions * pitch * (rng.random((count, 1)) * count) ** (1 / axes.sum())


def _push_apart(positions: NDArray, stiffness: float) -> None:
    i, j = cKDTree(positions).query_pairs(WIDTH, output_type="ndarray").T
    apart = positions[i] - positions[j]
    distance = np.linalg.norm(apart, axis=1, keepdims=True) + 1e-6
    push = apart / distance * (WIDTH - distance) * stiffness / 2
    np.add.at(positions, i, push)
    np.add.at(positions, j, -push)
