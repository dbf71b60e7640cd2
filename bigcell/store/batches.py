"""Reads cells.parquet a piece at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

_ROWS = 25_000


def kept_cells(path: Path, columns: Sequence[str] | None = None, frames: range | None = None) -> Iterator[pd.DataFrame]:
    """The rows that were not rejected, in order of t. There is at least one batch, which may be empty."""
    with pq.ParquetFile(path) as file:
        names = list(columns or (name for name in file.schema.names if name != "rejected"))
        yield file.schema_arrow.empty_table().select(names).to_pandas()
        for group, times in _statistics(file.metadata, "t").items():
            if frames is not None and (times.max < frames.start or times.min >= frames.stop):
                continue
            for batch in file.iter_batches(_ROWS, [group], list({*names, "t", "rejected"}), use_threads=False):
                t, kept = batch["t"].to_numpy(), ~batch["rejected"].to_numpy(zero_copy_only=False)
                if frames is not None:
                    kept &= (t >= frames.start) & (t < frames.stop)
                yield batch.select(names).filter(kept).to_pandas(use_threads=False)


def value_range(path: Path, column: str) -> tuple[int, int]:
    """The least and the greatest value, from the file's footer; zeros if it has no rows."""
    groups = _statistics(pq.read_metadata(path), column).values()
    return min((group.min for group in groups), default=0), max((group.max for group in groups), default=0)


def _statistics(metadata: pq.FileMetaData, column: str) -> dict[int, Any]:
    """By row group, for those that have rows."""
    index, groups = metadata.schema.names.index(column), map(metadata.row_group, range(metadata.num_row_groups))
    return {number: group.column(index).statistics for number, group in enumerate(groups) if group.num_rows}
