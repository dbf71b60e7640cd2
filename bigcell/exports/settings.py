"""The options of `export`."""

from dataclasses import dataclass
from typing import Any

from bigcell.settings import option
from bigcell.store.settings import SelectionSettings

# With the endings of DEST that mean each. Plain .zarr may be labels or a graph.
FORMATS = {
    "ctc": (),
    "trackmate": (".xml",),
    "geff": (".geff",),
    "csv": (".csv",),
    "tiff": (".tif", ".tiff"),
    "ome-zarr": (".ome.zarr",),
}


def _format(value: Any) -> str:
    if (name := str(value).lower()) not in FORMATS:
        raise ValueError
    return name


@dataclass(frozen=True)
class ExportSettings(SelectionSettings):
    format: str | None = option(_format, "F", f"one of {', '.join(FORMATS)}; from DEST's ending if absent")
    overwrite: bool = option(bool, "", "replace DEST if it is a file or an earlier export", False)
