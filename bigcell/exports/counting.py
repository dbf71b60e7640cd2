"""Progress bars over a selection."""

from collections.abc import Iterable, Iterator

import pandas as pd

from bigcell.progress import progress_bar
from bigcell.store.selection import Selection


def counted(batches: Iterable[pd.DataFrame], selection: Selection, progress: bool) -> Iterator[pd.DataFrame]:
    with progress_bar("export", selection.cell_count, "cell", progress) as bar:
        for cells in batches:
            yield cells
            bar.update(len(cells))


def counted_frames(selection: Selection, progress: bool) -> Iterator[tuple[int, pd.DataFrame]]:
    with progress_bar("export", len(selection.frames), "frame", progress) as bar:
        for frame in selection.labelled_frames():
            yield frame
            bar.update()
