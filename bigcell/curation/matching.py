"""Which cell of a frame a place stands for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from bigcell.curation.corrections import MISSED, Corrections
from bigcell.store.cells import PLACE, Columns, places, select, stack
from bigcell.tracking.cloud import LONE_SPACING

# A cell's reach is the lesser of these shares of its radius and of the way to its nearest neighbour.
_OF_RADIUS, _OF_SPACING, _OF_SPACING_ALONE = 1.25, 0.75, 0.5
_SAME_CELL = 0.4  # of its reach: a detection this near a missed cell is that cell
_LEAST_REACH = 1e-3
_MARGIN = 0.05  # of the field, whose corners are the centres of voxels


def thickness_of(source: dict[str, Any], z: NDArray[np.float64]) -> float | None:
    """What a 2D cell's area is multiplied by in its volume; None in 3D. `source` is run.json's input."""
    if "shape" in source:
        return source["voxel_size"][0] if source["shape"][1] == 1 else None
    return 1.0 if len(z) and z.min() == z.max() else None


def nearest_cells(
    rows: Columns, where: NDArray[np.float64], thickness: float | None
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """For each place, the nearest row, the distance to it, and how far from its centre a place can mean it."""
    count = len(rows["id"])
    if not count:
        return np.zeros(len(where), np.intp), np.full(len(where), np.inf), np.zeros(len(where))
    axes = slice(thickness is not None, 3)
    tree, where = KDTree(places(rows)[:, axes]), where[:, axes]
    distance, nearest = tree.query(where)
    spacing, radius = tree.query(tree.data[nearest], [2])[0][:, 0], _radius(rows["volume"][nearest], thickness)
    sizeless = _OF_SPACING_ALONE * (spacing if count > 1 else LONE_SPACING)
    reach = np.where(radius > 0, np.minimum(_OF_RADIUS * radius, _OF_SPACING * spacing), sizeless)
    return nearest, distance, np.maximum(reach, _LEAST_REACH)


def unmerged(rows: Columns, thickness: float | None) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Positions and volumes for the tracker: a detection that holds a missed cell is taken as two equal nuclei."""
    where, volumes, outlined = places(rows), rows["volume"].copy(), rows["label"] > 0
    if outlined.any() and not outlined.all():
        missed = np.flatnonzero(~outlined)
        nearest, distance, _ = nearest_cells(select(rows, outlined), where[missed], thickness)
        hosts = np.flatnonzero(outlined)[nearest]
        inside = distance < _radius(volumes[hosts], thickness)
        missed, hosts = missed[inside], hosts[inside]
        where[hosts] = 2 * where[hosts] - where[missed]
        volumes[missed] = volumes[hosts] = volumes[hosts] / 2
    return where, volumes


def _radius(volume: NDArray[np.float64], thickness: float | None) -> NDArray[np.float64]:
    return np.cbrt(3 * volume / (4 * np.pi)) if thickness is None else np.sqrt(volume / thickness / np.pi)


@dataclass(frozen=True)
class Located:
    rows: Columns  # the frame's, and then those of the missed cells
    ends: tuple[NDArray[np.intp], ...]  # index the corrections' cells that were found
    found: NDArray[np.intp]  # the row of each
    reach: NDArray[np.float64]


def locate(
    corrections: Corrections,
    t: int,
    rows: Columns,
    thickness: float | None,
    missed_ids: NDArray[np.int64],
    field: NDArray[np.float64] | None = None,
) -> Located:
    """`missed_ids` has an id for each correction, for the cell that it may add. None is added outside the `field`."""
    ends = np.nonzero(corrections.t == t)
    where, within, missed = corrections.place[ends], corrections.within[ends], corrections.action[ends[0]] == MISSED
    _, distance, reach = nearest_cells(rows, where[missed], thickness)
    new = np.flatnonzero(missed)[distance > _SAME_CELL * reach]
    if field is not None:
        inside = np.clip(where[new], *field)
        near = (np.abs(inside - where[new]) <= _MARGIN * np.ptp(field, axis=0))[:, thickness is not None :].all(axis=1)
        new = new[near]
        where[new] = inside[near]
    if len(new):
        twins = KDTree(where[new]).query_ball_point(where[new], _SAME_CELL * np.fmax(within[new], _LEAST_REACH))
        new = new[[min(near) == own for own, near in enumerate(twins)]]
        added = {name: np.full(len(new), np.nan if v.dtype.kind == "f" else 0, v.dtype) for name, v in rows.items()}
        added |= {"id": missed_ids[ends[0][new]], "t": np.full(len(new), t)}
        added |= zip(PLACE, where[new].T, strict=True)
        rows = stack([rows, added])
    nearest, distance, reach = nearest_cells(rows, where, thickness)
    found = distance <= np.where(np.isnan(within) | missed, reach, within)
    return Located(rows, (ends[0][found], ends[1][found]), nearest[found], reach[found])
