"""cells.parquet, written a frame at a time."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bigcell.atomic import replacing

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "t": pa.int64(),
        "label": pa.int64(),
        "z": pa.float64(),
        "y": pa.float64(),
        "x": pa.float64(),
        "volume": pa.float64(),
        "parent": pa.int64(),
        "track": pa.int64(),
        "confidence": pa.float32(),
        "rejected": pa.bool_(),
    }
)
_ROW_GROUP = 100_000

Columns = Mapping[str, NDArray[Any]]


def write_cells(path: Path, frames: Iterable[Columns]) -> None:
    with replacing(path) as partial, pq.ParquetWriter(partial, SCHEMA, compression="zstd") as writer:
        waiting, rows = [], 0
        for columns in frames:
            waiting.append(pa.table(dict(columns), SCHEMA))
            rows += len(waiting[-1])
            if rows >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
        if rows:
            writer.write_table(pa.concat_tables(waiting))
