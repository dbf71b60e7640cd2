"""Made-up lineages, for the kinds of tissue and motion that the real ones lack."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.spatial import cKDTree


def simulate_lineage(rng: Generator) -> pd.DataFrame:
    """Cells about 10 um apart that push, flow, wander, grow and divide: id, t, z, y, x, radius, parent."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    axes = np.array([rng.random() < 0.75, 1, 1])
    count, cycle = int(between(3, 200)), between(14, 150)
    jitter, persistence, crawl = between(0.03, 0.9), rng.uniform(0.3, 0.95), between(0.02, 0.9)
    stiffness, parting, regrowth = rng.uniform(0.05, 0.4), between(1.8, 8), rng.choice([0, 0.05, 0.15, 0.3])
    shrinkage, asymmetry, deaths = rng.choice([1, 1, 0.8, 0.6]), between(0.01, 0.2), rng.choice([0, 0, 0.003])
    waves = rng.normal(size=(3, 3)) * 2 * np.pi / between(120, 500)
    swirl, phases = rng.normal(size=(3, 3)) * between(0.03, 1.2), rng.uniform(0, 7, 3)
    full_volume = 4 / 3 * np.pi * rng.uniform(2.5, 4.8) ** 3

    positions = rng.normal(size=(count, 3)) * axes
    positions /= np.linalg.norm(positions, axis=1, keepdims=True)
    if axes[0] and rng.random() < 0.3:
        positions *= 2.8 * np.sqrt(count)  # a hollow ball
    else:
        dimensions = axes.sum()
        positions *= (rng.random((count, 1)) * count) ** (1 / dimensions) * rng.choice([5.5, 6, 7, 12])
    grown = full_volume * np.exp(rng.normal(0, between(0.03, 0.3), count))
    volumes, velocities = grown.copy(), np.zeros((count, 3))
    countdown, age, parents = rng.uniform(0, cycle, count), np.full(count, 9), np.full(count, -1)
    irregularity, sloppiness = between(0.05, 0.4), between(0.05, 0.35)
    if rng.random() < 0.2:  # a cleaving embryo, whose cells all divide at about the same time
        cycle, irregularity = between(8, 25), between(0.01, 0.1)
        countdown = cycle * (rng.uniform(0.2, 1) + rng.normal(0, irregularity, count))
    # In epithelia a nucleus travels to the surface to divide, and its daughters travel back.
    mitotic_travel, bursts = rng.choice([0.1, 0.5, 1, 2]), rng.choice([0, 0.01, 0.05])

    frames, first_id = [], 0
    for t in range(-8, 40):  # the first steps only let the cells settle
        i, j = cKDTree(positions).query_pairs(10, output_type="ndarray").T
        apart = positions[i] - positions[j]
        distance = np.linalg.norm(apart, axis=1, keepdims=True) + 1e-6
        push = apart / distance * (10 - distance) * (0.4 if t < 0 else stiffness) / 2
        np.add.at(positions, i, push)
        np.add.at(positions, j, -push)
        if t < 0:
            continue
        kicks = rng.normal(size=positions.shape) * crawl * np.sqrt(1 - persistence**2)
        kicks *= np.where(rng.random((len(kicks), 1)) < bursts, 6, 1)
        velocities = persistence * velocities + kicks
        mitotic = (countdown < 2) | (age < 2)
        positions += rng.normal(size=positions.shape) * mitotic_travel * mitotic[:, None] * axes
        flow = np.sin(positions @ waves + phases + t / 15) @ swirl
        positions += (velocities + flow + rng.normal(size=positions.shape) * jitter) * axes
        volumes += regrowth * (grown - volumes)

        countdown, age = countdown - 1, age + 1
        copies = np.where(countdown < 0, 2, rng.random(len(positions)) >= deaths) if t else np.ones(count, int)
        if not 0 < copies.sum() < 600:
            break
        state = (positions, velocities, volumes, grown, countdown, age, parents)
        positions, velocities, volumes, grown, countdown, age, parents = (np.repeat(a, copies, 0) for a in state)
        sisters = np.cumsum(copies)[copies == 2] - 2
        direction = rng.normal(size=(len(sisters), 3)) * axes
        direction *= (
            parting * np.exp(rng.normal(0, sloppiness, (len(sisters), 1))) / np.linalg.norm(direction, axis=1)[:, None]
        )
        imbalance = rng.normal(0, asymmetry, len(sisters)).clip(-0.6, 0.6)
        for born, sign in ((sisters, 1), (sisters + 1, -1)):
            positions[born] += sign * direction
            age[born] = 0
            volumes[born] *= shrinkage * (1 + sign * imbalance) / 2
            countdown[born] = cycle * np.exp(rng.normal(0, irregularity, len(born)))

        ids = first_id + np.arange(len(positions))
        first_id += len(ids)
        radius = np.cbrt(volumes * 3 / 4 / np.pi)
        frames.append(np.column_stack([ids, np.full(len(ids), t), positions, radius, parents]))
        parents = ids
    table = pd.DataFrame(np.concatenate(frames), columns=["id", "t", "z", "y", "x", "radius", "parent"])
    return table.astype({"id": int, "t": int, "parent": int})
