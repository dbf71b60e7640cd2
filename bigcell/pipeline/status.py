"""`status`: what is done in a result folder, what is left, and what failed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dask.utils import format_time

from bigcell.errors import InputError
from bigcell.settings import PathLike
from bigcell.store.folder import Folder


@dataclass(frozen=True)
class Status:
    state: str  # finished, running, failed or stopped
    input: str | None
    host: str | None  # of the latest run
    frames: int | None  # None for a table of points
    segmented: int
    tracked: int
    share: float | None  # of segmentation, with the frames in flight
    seconds_left: float | None
    failures: list[dict[str, str]]  # since the last run that succeeded
    warnings: list[str]
    log: Path

    def __str__(self) -> str:
        advice = {"running": f" on {self.host}", "finished": ""}.get(self.state, "; the same command resumes")
        lines = [f"state       {self.state}{advice}", f"input       {self.input or 'not opened yet'}"]
        if self.frames:
            line = f"segmented   {self.segmented} of {self.frames} frames"
            line += f", {self.share:.0%} of the work" if self.share else ""
            lines.append(line + (f", about {format_time(self.seconds_left)} left" if self.seconds_left else ""))
        lines.append(f"tracked     {self.tracked}{f' of {self.frames}' * bool(self.frames)} frames")
        lines += [f"failure     {failure['time']}: {failure['message']}" for failure in self.failures]
        lines += [f"warning     {warning}" for warning in self.warnings]
        return "\n".join([*lines, f"log         {self.log}"])


def status(out: PathLike) -> Status:
    """Safe while a run lasts, from any host. Watching for that run's heartbeat may take three seconds."""
    folder = Folder(out)
    running = folder.is_claimed()
    run = folder.read_run()
    if run is None:
        raise InputError(f"{folder.path} is not a bigcell result: it has no run.json of ours. Check the path.")
    from bigcell.pipeline.labelling import STAGE
    from bigcell.pipeline.linking import frames_tracked

    frames, failures = range(*run.get("frames") or [0]), run.get("failures", [])
    progress: dict[str, Any] = run["stages"].get(STAGE, {}).get("progress", {})
    return Status(
        "running" if running else "finished" if run["finished"] else "failed" if failures else "stopped",
        run.get("input", {}).get("name"),
        run.get("host"),
        len(frames) or None,
        len(folder.records.frames().intersection(frames)),
        frames_tracked(folder),
        progress.get("share"),
        progress.get("seconds_left") if running else None,
        failures,
        run.get("warnings", []),
        folder.log_path,
    )
