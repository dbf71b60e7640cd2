"""Takes another tool's label movie in place of a segmentation of our own."""

from functools import partial

import numpy as np

from bigcell.blocks.grid import BlockGrid, fit_to_chunks
from bigcell.blocks.scratch import Notes, ScratchArray
from bigcell.pipeline.frame import write_finest, write_pyramid
from bigcell.pipeline.kept import checksum
from bigcell.pipeline.sequence import Turn
from bigcell.segmentation.foreign import copy_block, renumber
from bigcell.segmentation.source import Source
from bigcell.segmentation.write import FrameWriter
from bigcell.store.frames import FrameRecord
from bigcell.store.labels import LabelStore


def import_frame(source: Source, store: LabelStore, turn: Turn) -> FrameRecord:
    """Labels are renumbered from 1, in the order of their values."""
    turn.following.set_result(None)
    blocks = BlockGrid(source.shape, fit_to_chunks(source.shape, source.movie.chunks, (1, 1, 1), turn.voxels))
    copy, notes = ScratchArray(turn.scratch / "copy", blocks, np.int32), Notes(turn.scratch / "values")
    task, advance = partial(copy_block, source, turn.t, copy), partial(turn.advance, "predict")
    turn.workers.run(task, blocks, notes, advance, "cpu" if source.on_disk else "driver")
    values = np.unique(np.concatenate([notes.read(index)["values"] for index in blocks.indices()]))
    tables = Notes(turn.scratch / "tables")
    for index in blocks.indices():
        tables.write(index, {"table": np.searchsorted(values, notes.read(index)["values"]).astype(np.uint32)})
    writer, paint = FrameWriter(store, turn.t, turn.scratch, turn.voxels), partial(renumber, copy, tables)
    measures = write_finest(writer, paint, None, "imported", (len(values) - 1, 0), turn.workers, turn.advance)
    write_pyramid(writer, turn.workers)
    facts = {"checksum": checksum(blocks, notes)}
    return FrameRecord(*measures, np.zeros(0, np.float32), np.zeros((0, 0, 0), np.uint8), facts)
