"""A finished result, as Python users see it."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

from bigcell.errors import InputError
from bigcell.store.folder import Folder

if TYPE_CHECKING:
    import dask.array as da
    import pandas as pd


class Result(Folder):
    """A finished result. `run` holds run.json."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        run = self.read_run()
        if run is None:
            raise InputError(f"{self.path} is not a bigcell result: it has no run.json of ours. Check the path.")
        if not run["finished"]:
            raise InputError(f"The run in {self.path} has not finished. Give its command again to resume it.")
        self.run = run

    def __repr__(self) -> str:
        return f"Result({str(self.path)!r})"

    @property
    def cell_count(self) -> int:
        from pyarrow import parquet

        return int(parquet.read_metadata(self.cells_path).num_rows)

    @cached_property
    def cells(self) -> "pd.DataFrame":
        """A row per cell per frame."""
        import pandas as pd

        return pd.read_parquet(self.cells_path)

    @cached_property
    def labels(self) -> "da.Array":
        """Lazy T, Z, Y, X labels on the movie's grid."""
        import dask.array as da
        import zarr

        if not self.labels_path.exists():
            raise InputError(f"{self.path} has no labels, since it was tracked from a table of points.")
        return da.from_zarr(zarr.open_array(self.labels_path / "0", mode="r"))


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open a finished result folder. Its `cells` and `labels` are read when first used."""
    return Result(path)
