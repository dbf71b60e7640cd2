"""Reads cells.parquet a piece at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

_ROWS = 100_000


def kept_cells(path: Path, columns: Sequence[str] | None = None, frames: range | None = None) -> Iterator[pd.DataFrame]:
    """The rows that were not rejected, in order of t. There is at least one batch, which may be empty."""
    with pq.ParquetFile(path) as file:
        names = list(columns or (name for name in file.schema.names if name != "rejected"))
        yield file.schema_arrow.empty_table().select(names).to_pandas()
        for group in range(file.num_row_groups):
            times = file.metadata.row_group(group).column(file.schema.names.index("t")).statistics
            if frames is not None and (times.max < frames.start or times.min >= frames.stop):
                continue
            for batch in file.iter_batches(_ROWS, [group], list({*names, "t", "rejected"}), use_threads=False):
                t, kept = batch["t"].to_numpy(), ~batch["rejected"].to_numpy(zero_copy_only=False)
                if frames is not None:
                    kept &= (t >= frames.start) & (t < frames.stop)
                yield batch.select(names).filter(kept).to_pandas(use_threads=False)


def value_range(path: Path, column: str) -> tuple[int, int]:
    """The least and the greatest value, from the file's footer; zeros if it has no rows."""
    metadata = pq.read_metadata(path)
    index = metadata.schema.names.index(column)
    groups = [metadata.row_group(group).column(index).statistics for group in range(metadata.num_row_groups)]
    return min((group.min for group in groups), default=0), max((group.max for group in groups), default=0)
