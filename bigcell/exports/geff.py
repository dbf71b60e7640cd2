"""The lineage as a GEFF graph."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from geff.core_io import write_arrays
from geff_spec import Axis, GeffMetadata, RelatedObject


def write_geff(path: Path, cells: pd.DataFrame, calibrated: bool, labels: str | None) -> None:
    """`labels` is the path of the label array, relative to `path`. Rejected cells are left out."""
    cells = cells[~cells["rejected"]]
    linked = cells[cells["parent"] != -1]
    unit: Any = "micrometer" if calibrated else "pixel"
    metadata = GeffMetadata(
        directed=True,
        axes=[
            Axis(name="t", type="time", unit="frame"),
            *(Axis(name=a, type="space", unit=unit) for a in "zyx"),
        ],
        node_props_metadata={},
        edge_props_metadata={},
        track_node_props={"tracklet": "track"},
        # Readers differ in which of the two names of the label property they know.
        related_objects=[RelatedObject(type="labels", path=labels, node_prop="label", label_prop="label")]
        if labels
        else None,
    )

    def properties(table: pd.DataFrame, *names: str) -> dict[str, Any]:
        return {name: {"values": table[name].to_numpy(), "missing": None} for name in names}

    ids = cells["id"].to_numpy()
    dtype = np.int64 if (ids < 0).any() else np.uint64
    write_arrays(
        path,
        ids.astype(dtype),
        properties(cells, "t", "z", "y", "x", "volume", "track", *["label"] * bool(labels)),
        linked[["parent", "id"]].to_numpy().astype(dtype),
        properties(linked, "confidence"),
        metadata,
        zarr_format=3,
    )
