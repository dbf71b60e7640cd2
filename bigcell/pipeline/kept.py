"""Which frames of an earlier run still hold, and how one is dropped."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import xxhash

from bigcell.blocks.grid import BlockGrid
from bigcell.blocks.scratch import DAMAGE, Notes, discard
from bigcell.blocks.workers import Workers
from bigcell.pipeline.plan import Plan
from bigcell.progress import progress_bar, say
from bigcell.segmentation import tasks
from bigcell.store.folder import Folder
from bigcell.store.labels import LabelStore
from bigcell.store.patches import Patches


@dataclass(frozen=True)
class Destination:
    folder: Folder
    store: LabelStore
    scratch: Path

    def begun(self) -> set[int]:
        """The frames of which there is any trace."""
        scratched = {int(path.name) for path in self.scratch.glob("[0-9]*")}
        return self.folder.records.frames() | self.store.frames() | scratched

    def forget(self, t: int) -> None:
        """Frame `t` no longer counts as done. Its labels stay, for those of an attempt in flight are among them."""
        self.folder.records.remove(t)
        Patches(self.store, self.folder.patches_path).forget(t)

    def drop(self, t: int) -> None:
        """In an order that a kill cannot turn into a frame that looks done."""
        discard(self.scratch / str(t))
        self.forget(t)
        self.store.clear_frame(t)


def checksum(blocks: BlockGrid, notes: Notes) -> dict[str, Any]:
    """Of a frame's voxels, from the notes of the blocks that read them."""
    digest = xxhash.xxh3_128()
    for index in blocks.indices():
        digest.update(notes.read(index, "checksum")["checksum"].tobytes())
    return {"block": list(blocks.block), "value": digest.hexdigest()}


def outdated_frames(plan: Plan, destination: Destination, workers: Workers, progress: bool) -> list[int]:
    """Those that were begun but are no longer wanted, and those whose voxels have changed.

    Files' sizes and times show which frames may have changed. Only those are read, so a movie that was
    copied, or a file that has grown, costs no second segmentation.
    """
    records, movie = destination.folder.records, plan.source.movie
    outdated, doubtful = [t for t in destination.begun() if t not in plan.frames], {}
    for t in sorted(records.frames().intersection(plan.frames)):
        try:
            if records.facts(t)["stamp"] != (stamp := movie.frame_stamp(t)):
                doubtful[t] = stamp
        except DAMAGE:
            outdated.append(t)
    changed = []
    with progress_bar("compare", len(doubtful), "frame", progress and bool(doubtful)) as bar:
        for t, stamp in doubtful.items():
            record, notes = records.read(t), Notes(destination.scratch / "compare")
            blocks = BlockGrid(plan.source.shape, tuple(record.facts["checksum"]["block"]))
            discard(notes.folder)
            task = partial(tasks.checksum_block, plan.source, t, blocks)
            workers.on_frame(t).run(task, blocks, notes, place="cpu" if movie.on_disk else "driver")
            if checksum(blocks, notes) == record.facts["checksum"]:
                records.write(t, replace(record, facts=record.facts | {"stamp": stamp}))
            else:
                changed.append(t)
            bar.update()
    if changed:
        say(f"The input has changed in {len(changed)} frames, from frame {changed[0]} on. They are redone.", progress)
    if plan.remembers:
        from bigcell.pipeline.remembering import with_dependants

        return with_dependants(plan, destination.folder, outdated + changed, destination.begun(), progress)
    return outdated + changed


def all_kept(plan: Plan, folder: Folder) -> bool:
    """Whether each frame is there, and was made with the diameter that the one before hands on."""
    handed = plan.diameter
    for t in plan.frames:
        if not folder.records.has(t) or (facts := folder.records.facts(t))["handed_diameter"] != handed:
            return False
        handed = facts["next_diameter"]
    return True
