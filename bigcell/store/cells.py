"""cells.parquet, written a frame at a time, and the log from which it is made."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from bigcell.atomic import replacing

PLACE = ("z", "y", "x")
# Cells that segmentation did not find count from these. Spreadsheets round numbers of twelve digits or more.
FIRST_MISSED_ID, FIRST_MENDED_ID = 80_000_000_001, 90_000_000_001
ROW_GROUP = 100_000
_FRAMES_IN_GROUP = 250
_LEADING = pa.schema(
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

Columns = dict[str, NDArray[Any]]


def select(rows: Columns, chosen: NDArray[Any]) -> Columns:
    return {name: values[chosen] for name, values in rows.items()}


def stack(parts: Sequence[Columns], names: Iterable[str] | None = None) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in names or parts[0]}


def places(rows: Columns) -> NDArray[np.float64]:
    return np.column_stack([rows[axis] for axis in PLACE])


def as_table(rows: Columns) -> pa.Table:
    """Measurements follow the columns that every result has."""
    further = [(name, pa.from_numpy_dtype(values.dtype)) for name, values in rows.items() if name not in _LEADING.names]
    return pa.table(rows, pa.schema([*_LEADING, *further]))


def write_cells(path: Path, tables: Iterable[pa.Table]) -> None:
    """There must be at least one table, which may be empty."""
    tables = iter(tables)
    first = next(tables)
    with replacing(path) as partial, pq.ParquetWriter(partial, first.schema, compression="zstd") as writer:
        waiting, rows = [], 0
        for table in filter(len, chain([first], tables)):
            waiting.append(table)
            rows += len(table)
            if rows >= ROW_GROUP or len(waiting) == _FRAMES_IN_GROUP:
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
        if rows:
            writer.write_table(pa.concat_tables(waiting))


@dataclass(frozen=True)
class RowLog:
    """One file that grows by an Arrow stream for each frame, so that it can be cut back to any frame."""

    path: Path

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def append(self, rows: Columns) -> None:
        table, options = as_table(rows), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with self.path.open("ab") as file, pa.ipc.new_stream(file, table.schema, options=options) as writer:
            writer.write_table(table)

    def cut(self, size: int) -> None:
        self.path.touch()
        os.truncate(self.path, size)

    def sync(self) -> None:
        """What is logged then outlives a crash of the machine."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def tables(self) -> Iterator[pa.Table]:
        with pa.OSFile(str(self.path)) as file:
            while file.tell() < file.size():
                yield pa.ipc.open_stream(file).read_all()
