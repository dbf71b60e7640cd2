"""What in a result needs a look, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bigcell.report.timeline import Timeline
from bigcell.tracking.frames import LONGEST_LINK

_MOST_FRAMES, _MOST_WARNINGS, _LONGEST_WARNING = 8, 40, 2000
# A change of count is sudden if divisions do not explain it, and it is above this share and this many cells.
_SUDDEN_SHARE, _SUDDEN_CELLS = 0.2, 4
_UNUSUAL = 4  # times what the movie's ordinary frames show
_MANY_REJECTED = 0.1


@dataclass(frozen=True)
class Finding:
    title: str
    advice: str = ""
    frames: dict[int, str] = field(default_factory=dict)  # the worst few, each with a remark
    section: str = ""  # where on the page to read more


def find(timeline: Timeline, run: dict[str, Any], rejected: int) -> list[Finding]:
    unused = run["stages"]["track"].get("corrections", {}).get("unused", [])
    texts = [*run["warnings"], *(f"A correction was not used. {why[0].upper()}{why[1:]}" for why in unused)]
    warnings = [_as_finding(text[:_LONGEST_WARNING]) for text in texts[:_MOST_WARNINGS]]
    if len(texts) > _MOST_WARNINGS:
        warnings.append(Finding(f"{len(texts) - _MOST_WARNINGS:,} more warnings are in run.json."))
    used = run["stages"]["track"].get("depends_on", {})
    if timeline.table.empty:
        if rejected:
            why = "each seen in one frame only" if used.get("preset") else "which `--no-hindsight` would keep"
            advice = f"Tracking rejected {counted(rejected, 'detection')}, {why}."
            return [Finding("No frame has any cells.", advice), *warnings]
        return warnings or [Finding("No frame has any cells.")]
    checks = (_blank_frames, _jumps, _changes_of_count, _broken_steps, _lost_tracks, _sprung_tracks)
    findings = warnings + [finding for check in checks for finding in check(timeline)]
    share = rejected / (rejected + timeline.table["cells"].sum())
    if rejected >= _SUDDEN_CELLS and share > _MANY_REJECTED and not used.get("marked"):
        advice = "They were too short-lived to be cells. If they are pieces of nuclei, try a larger `--diameter`."
        findings.append(Finding(f"Tracking rejected {share:.0%} of the detections.", advice))
    return findings


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _as_finding(warning: str) -> Finding:
    first, stop, rest = warning.partition(". ")
    return Finding(first + stop.strip(), rest)


def _blank_frames(timeline: Timeline) -> Iterator[Finding]:
    if blanks := timeline.blanks:
        longest = sorted(blanks, key=len, reverse=True)[:_MOST_FRAMES]
        advice = (
            "A frame may be blank, or too dim for nuclei to be found. "
            f"Tracks bridge up to {LONGEST_LINK - 1} such frames in a row; after more, all start anew."
        )
        frames = {blank[0]: f"to {blank[-1]}" * (len(blank) > 1) for blank in sorted(longest, key=lambda b: b[0])}
        yield Finding(f"No cells in {counted(sum(map(len, blanks)), 'frame')}.", advice, frames)


def _jumps(timeline: Timeline) -> Iterator[Finding]:
    table, unit = timeline.table, timeline.space.unit
    jumps = table["drift"][table["drift"] > max(_UNUSUAL * _ordinary(table["step"]), timeline.diameter / 2)]
    if len(jumps):
        advice = "All cells move together, as when the stage is moved. Speeds there are the jump's, not the cells'."
        frames = {t: f"by {jumps[t]:.3g} {unit}" for t in _worst(jumps)}
        yield Finding(f"The sample jumps in {counted(len(jumps), 'frame')}.", advice, frames)


def _unexplained_change(table: pd.DataFrame) -> pd.Series:
    """Of the frames where it is sudden, as a share of the cells before."""
    before = table["cells"].shift()
    change = (table["cells"] - before - table["divisions"].shift()).abs()
    share = change / before
    usual = _ordinary(share) if len(table) > 4 else 0
    return share[(change >= _SUDDEN_CELLS) & (share > max(_SUDDEN_SHARE, _UNUSUAL * usual))]


def _changes_of_count(timeline: Timeline) -> Iterator[Finding]:
    cells, sudden = timeline.table["cells"], _unexplained_change(timeline.table)
    if len(sudden):
        advice = "Divisions do not explain it. Look for a change of focus or brightness, or nuclei cut up or clumped."
        frames = {t: f"from {cells.shift()[t]:,.0f} to {cells[t]:,}" for t in _worst(sudden)}
        yield Finding(f"The number of cells changes suddenly in {counted(len(sudden), 'frame')}.", advice, frames)


def _broken_steps(timeline: Timeline) -> Iterator[Finding]:
    table = timeline.table
    share = (table["founders"] / table["cells"])[table["founders"] >= _SUDDEN_CELLS]
    share = share[share > 0.3].drop([table.index[0], *_unexplained_change(table).index], errors="ignore")
    if len(share):
        advice = "The sample may have jumped or turned too far, or frames are too far apart. Try `--max-distance`."
        frames = {t: f"{share[t]:.0%} of cells" for t in _worst(share)}
        yield Finding(f"Many cells have no link to an earlier one in {counted(len(share), 'frame')}.", advice, frames)


def _lost_tracks(timeline: Timeline) -> Iterator[Finding]:
    advice = "Away from the sides of the field, such a cell has died, faded, or been lost by the tracker."
    yield from _breaks(timeline, "ends", "end", advice)


def _sprung_tracks(timeline: Timeline) -> Iterator[Finding]:
    advice = "Such a cell has no parent: it has only now become visible, or a link or a division was missed."
    yield from _breaks(timeline, "starts", "start", advice)


def _breaks(timeline: Timeline, column: str, verb: str, advice: str) -> Iterator[Finding]:
    counts = timeline.table[column]
    if total := int(counts.sum()):
        title = f"{counted(total, 'track')} of {timeline.table['tracks'].sum():,} {verb}{'s' * (total == 1)}"
        frames = {t: counted(int(counts[t]), "track") for t in _worst(counts[counts > 0])}
        yield Finding(f"{title} inside the tissue.", advice, frames, column)


def _ordinary(values: pd.Series) -> float:
    """The lower median, which in a movie of three frames is not the odd one."""
    return float(np.nan_to_num(values.quantile(0.5, interpolation="lower")))


def _worst(values: pd.Series) -> list[int]:
    return sorted(values.nlargest(_MOST_FRAMES).index.tolist())
