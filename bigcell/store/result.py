"""A finished result, as Python users see it."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bigcell.errors import InputError
from bigcell.store.folder import Folder
from bigcell.store.settings import SelectionSettings

if TYPE_CHECKING:
    import dask.array as da
    import networkx as nx
    import pandas as pd

    from bigcell.store.selection import Selection


class Result(Folder):
    """A finished result. `run` holds run.json."""

    def __init__(self, path: str | os.PathLike[str] | Folder) -> None:
        super().__init__(path.path if isinstance(path, Folder) else path)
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
    def tracks(self) -> "pd.DataFrame":
        """A row per track: start, end, cells, parent, daughters, lineage, generation and cycle length."""
        return self._select().tracks

    @cached_property
    def lineage(self) -> "nx.DiGraph":
        """A node for each cell that was not rejected, by id and with its columns. Edges lead forward in time."""
        import networkx as nx

        graph: nx.DiGraph = nx.DiGraph()
        for cells in self._select().batches(of_track=["lineage", "generation"]):
            facts = cells.drop(columns=["id", "parent", "confidence"]).to_dict("records")
            graph.add_nodes_from(zip(cells["id"].tolist(), facts, strict=True))
            links = cells.loc[cells["parent"] != -1, ["parent", "id", "confidence"]]
            graph.add_weighted_edges_from(links.itertuples(index=False), "confidence")
        return graph

    @cached_property
    def labels(self) -> "da.Array":
        """Lazy T, Z, Y, X labels as stored: on the movie's grid, from 1 in each frame, rejected cells included."""
        import dask.array as da

        from bigcell.store.lazy import open_labels

        store = open_labels(self)
        return da.from_zarr(store.levels[0], chunks=(1, *store.shard(0)))

    @cached_property
    def labels_by_cell(self) -> "da.Array":
        """Like `labels`, with each mask holding its cell's id. Rejected cells are 0."""
        return self._labels_by("id")

    @cached_property
    def labels_by_track(self) -> "da.Array":
        """Like `labels`, with each mask holding its cell's track. Rejected cells are 0."""
        return self._labels_by("track")

    def layers(self, **options: Any) -> list[tuple[Any, dict[str, Any], str]]:
        """Image, labels by track, and tracks, each as napari's (data, keywords, kind). Voxels are read when shown.

        ``frames=(0, 10)`` and ``lineages=[3, 17]`` choose the tracks, as they do for `export`.
        """
        from bigcell.store.layers import napari_layers

        chosen = SelectionSettings.of(options)
        return napari_layers(self._select(chosen.frames, chosen.lineages))

    def _select(self, *chosen: Any) -> "Selection":
        from bigcell.store.selection import Selection

        return Selection(self, self.run, *chosen)

    def _labels_by(self, column: str) -> "da.Array":
        import dask.array as da

        from bigcell.store.lazy import renumbered_labels

        return da.from_array(renumbered_labels(self, column)[0], self.labels.chunks, name=False, fancy=False)


def open_result(path: str | os.PathLike[str]) -> Result:
    """Open a finished result folder. Its tables and labels are read when first used."""
    return Result(path)
