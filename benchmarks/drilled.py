"""The `bigcell` command as the fault drill runs it: it notes each piece of work that it finishes.

    python benchmarks/drilled.py JOURNAL FAULT ARGUMENTS...

A line of JOURNAL has the CPU seconds and the name of a finished block, or of a tracked frame. With the FAULT
`read`, the third read of the movie fails once. Dask workers load this file with --preload, and JOURNAL in the
environment.
"""

import itertools
import os
import sys
import time
from pathlib import Path

from bigcell.blocks import workers
from bigcell.cli.main import main
from bigcell.movie.chunk_files import ChunkFiles
from bigcell.store.cells import RowLog


def note(journal: str, name: str, start: float) -> None:
    with Path(journal).open("a") as file:
        file.write(f"{time.thread_time() - start:.6f} {name}\n")


def watch(journal: str) -> None:
    once, append, tracked = workers._Once.__call__, RowLog.append, [None]

    def block(self, block_id):
        start, needed = time.thread_time(), self.notes and not self.notes.has(block_id)
        result = once(self, block_id)
        # The probe of whether the disk will do works in a temporary folder, and is no part of the result.
        if needed and self.notes.folder.is_relative_to(Path(journal).resolve().parent):
            note(journal, f"{self.frame} {self.notes.folder.parts[-3:]} {block_id}", start)
        return result

    def frame(self, rows):
        append(self, rows)
        # The first frame of a process also pays for imports, and for the frames that the tracker looks ahead.
        note(journal, f"track {rows['t'][:1]}", tracked[0] or time.thread_time())
        tracked[0] = time.thread_time()

    workers._Once.__call__, RowLog.append = block, frame


def fail_one_read() -> None:
    read, calls = ChunkFiles.read, itertools.count()

    def flaky_read(self, box):
        if next(calls) == 2:
            print("the read fails", file=sys.stderr)
            raise OSError(5, "Input/output error")
        return read(self, box)

    ChunkFiles.read = flaky_read


def dask_setup(worker: object) -> None:
    watch(os.environ["JOURNAL"])


if __name__ == "__main__":
    watch(sys.argv[1])
    if sys.argv[2] == "read":
        fail_one_read()
    sys.exit(main(sys.argv[3:]))
