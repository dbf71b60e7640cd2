"""New outlines for some cells of one frame, with the measurements and the patch that follow from them."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bigcell.blocks.grid import BlockGrid, round_up
from bigcell.errors import BigcellError
from bigcell.movie.movie import Movie
from bigcell.repair.shapes import bounds_of, cut_off, read_cells, read_light, touch
from bigcell.repair.suspects import Hidden, Piece
from bigcell.store.cells import Columns, places, select
from bigcell.store.measurements import Ruler, light_of
from bigcell.store.patches import Patch, Patches, Voxels

_LEAST_READ = (4, 64, 64)


class Outlines:
    """Cells are rows of `frame`, which must not change meanwhile; new cells count on from its end."""

    def __init__(self, t: int, frame: Columns, patches: Patches, ruler: Ruler) -> None:
        self._t, self._frame, self._ruler = t, frame, ruler
        finest = patches.store.levels[0]
        self._read, self._chunks = patches.original(t), BlockGrid(finest.shape[1:], finest.chunks[1:])
        self._places = places(frame)
        self._stored: dict[int, Voxels] = {}
        self._shapes: dict[int, Voxels] = {}
        self._cut: list[int] = []
        self.joined: dict[int, int] = {}  # the host of each piece

    def load(self, cells: Iterable[int]) -> None:
        """Many at once, since they share chunks."""
        wanted = np.array(sorted(set(cells) - self._stored.keys()), np.intp)
        rows = select(self._frame, wanted)
        found = read_cells(self._read, self._chunks, rows["label"], self._ruler.bounds(self._t, rows))
        if not np.allclose(np.prod(self._ruler.geometry.voxel_size) * np.array([*map(len, found)]), rows["volume"]):
            raise BigcellError(
                f"The labels of frame {self._t} were changed by another program. Delete the result folder"
            )
        self._stored |= zip(wanted.tolist(), found, strict=True)

    def join(self, piece: Piece) -> None:
        """To the first host that it touches, if any."""
        voxels = self._stored[piece.row]
        for host in piece.hosts:
            if touch(self._stored[host], voxels):
                self._shapes[host] = np.concatenate([self._shapes.get(host, self._stored[host]), voxels])
                self.joined[piece.row] = host
                return

    def split(self, case: Hidden, cell: int) -> bool:
        """Gives `cell` a part of the host, if it lies within."""
        if case.host in self._shapes or case.host in self.joined:
            return False
        voxels, direction = self._stored[case.host], case.place - self._places[case.host]
        part = cut_off(voxels * self._ruler.geometry.voxel_size, direction, case.share)
        if part is not None:
            self._shapes[case.host], self._shapes[cell] = voxels[~part], voxels[part]
            self._cut += [case.host, cell]
        return part is not None

    def finish(self, rows: Columns, movie: Movie | None) -> Patch | None:
        """Writes labels and measurements into `rows`, a copy of the frame with a row of label 0 for each new cell."""
        if not self._shapes:
            return None
        self._measure(rows, movie)

        # Labels stay 1 to N: new cells, and those now numbered too high, take the numbers that are free.
        labels, old = rows["label"], self._frame["label"]
        labels[list(self.joined)] = 0
        present = labels > 0
        present[list(self._shapes)] = True
        moving = np.flatnonzero(present & ((labels == 0) | (labels > present.sum()))).tolist()
        labels[moving] = np.setdiff1d(np.arange(1, present.sum() + 1), labels)
        self.load(cell for cell in moving if cell not in self._shapes)

        # Each part is voxels, the cell that they were in, and the cell that they are in now.
        sources = dict(zip(self._cut[1::2], self._cut[::2], strict=True))
        parts = [(self._stored[piece], piece, host) for piece, host in self.joined.items()]
        for cell in moving:
            voxels = self._shapes[cell] if cell in self._cut else self._stored[cell]
            parts.append((voxels, sources.get(cell, cell), cell))
        voxels, sizes = np.concatenate([part[0] for part in parts]), [len(part[0]) for part in parts]
        before = np.repeat([old[was] for _, was, _ in parts], sizes).astype(np.uint32)
        after = np.repeat([labels[now] for _, _, now in parts], sizes).astype(np.uint32)
        order = np.argsort(voxels[:, 0], kind="stable")
        return Patch(voxels[order], before[order], after[order])

    def _measure(self, rows: Columns, movie: Movie | None) -> None:
        light = light_of(rows)
        for piece, host in self.joined.items():
            light[host, :, 0] += light[piece, :, 0]
            light[host, :, 1] = np.fmax(light[host, :, 1], light[piece, :, 1])
        for channel in range(light.shape[1] if self._cut else 0):
            light[self._cut, channel] = self._light_of_cut(movie, channel) if movie else np.nan
        cells, shapes = list(self._shapes), list(self._shapes.values())
        sums = np.array([[len(voxels), *voxels.sum(axis=0)] for voxels in shapes])
        for name, values in self._ruler.columns(self._t, sums, bounds_of(shapes), light[cells]).items():
            rows[name][cells] = values

    def _light_of_cut(self, movie: Movie, channel: int) -> NDArray[np.float64]:
        chunks = BlockGrid(movie.shape[1:], round_up(_LEAST_READ, movie.chunks))
        return read_light(partial(movie.read, self._t, channel=channel), chunks, [self._shapes[c] for c in self._cut])
