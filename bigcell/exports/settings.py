"""The options of `export`."""

from dataclasses import dataclass

from bigcell.settings import Options, option


@dataclass(frozen=True)
class ExportSettings(Options):
    format: str | None = option(str.lower, "F", "ctc, trackmate, geff, csv, tiff or ome-zarr")
