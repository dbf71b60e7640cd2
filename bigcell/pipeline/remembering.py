"""What a recurrent network hands from frame to frame.

Only the state after the last frame made is kept. It lies in the result, not in scratch, so that frames which are
added later continue from it. A frame's record names it.
"""

from pathlib import Path
from typing import Any

from dask.base import tokenize

from bigcell.blocks.grid import BlockGrid
from bigcell.blocks.scratch import discard, is_damaged
from bigcell.models.settings import UNetLayout
from bigcell.pipeline.plan import Plan
from bigcell.progress import say
from bigcell.segmentation.job import FrameJob
from bigcell.segmentation.memory import Memory
from bigcell.store.folder import Folder


def _root(folder: Folder) -> Path:
    return folder.state_path / "memory"


def _memory(plan: Plan, folder: Folder, name: str, blocks: BlockGrid) -> Memory:
    layout = plan.model and plan.model.settings.architecture
    assert isinstance(layout, UNetLayout)
    return Memory(_root(folder) / name, blocks, layout)


def left_by(plan: Plan, folder: Folder, t: int) -> Memory | None:
    """None before the first frame, and after nothing but blank ones."""
    if not (named := t in plan.frames and folder.records.facts(t)["memory"]):
        return None
    return _memory(plan, folder, named["name"], BlockGrid(tuple(named["shape"]), tuple(named["block"])))


def to_be_left(plan: Plan, folder: Folder, job: FrameJob) -> Memory:
    return _memory(plan, folder, f"{job.t}-{tokenize(job.outputs.grid.block)[:12]}", job.outputs.grid)


def described(memory: Memory | None) -> dict[str, Any] | None:
    return {"name": memory.folder.name, "shape": memory.blocks.shape, "block": memory.blocks.block} if memory else None


def forget_all_but(plan: Plan, folder: Folder, t: int) -> None:
    """Once the record of frame `t` is written."""
    kept = left_by(plan, folder, t)
    for other in set(_root(folder).glob("[0-9]*")) - {kept and kept.folder}:
        discard(other)


def with_dependants(plan: Plan, folder: Folder, outdated: list[int], begun: set[int], progress: bool) -> list[int]:
    """The frames to drop, last first: those `outdated`, and all that follow one which has to be made."""
    holding = folder.records.frames().difference(outdated)
    first = next((t for t in plan.frames if t not in holding), None)
    if first is None:
        return sorted(outdated, reverse=True)
    memory = left_by(plan, folder, first - 1)
    if memory and (not memory.is_complete() or is_damaged(memory.folder)):
        say(
            f"The network's memory of frame {first - 1} is no longer kept, so it starts from the first again.", progress
        )
        return sorted(begun, reverse=True)
    return sorted({t for t in begun if t > first}.union(outdated), reverse=True)
