"""report.html: one page that needs no other file."""

from importlib.metadata import distribution
from pathlib import Path, PurePath
from typing import Any

import pyarrow.parquet as pq
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from bigcell.atomic import replacing
from bigcell.movie.movie import Movie
from bigcell.report import methods
from bigcell.report.cases import Cases
from bigcell.report.encoding import COLOURS
from bigcell.report.field import Field
from bigcell.report.findings import counted, find
from bigcell.report.overview import Overview
from bigcell.report.stream import linked_frames
from bigcell.report.timeline import Timeline
from bigcell.report.tree import Tree
from bigcell.report.voxels import Voxels
from bigcell.store.folder import Folder

_PLOTLY = "plotly/package_data/plotly.min.js"


def write_report(folder: Folder, run: dict[str, Any], movie: Movie | None) -> None:
    """Goes through the table twice: to find what needs a look, and then for the cells around those places."""
    field = Field.of(folder, run)
    timeline, tree = Timeline(field), Tree()
    for frame in linked_frames(folder.cells_path):
        timeline.add(frame)
        tree.add(frame)
    totals = timeline.table.sum()
    rejected = pq.read_metadata(folder.cells_path).num_rows - int(totals["cells"])
    findings = find(timeline, run, rejected)

    voxels = Voxels.of(folder, run, field, movie)
    overview, cases = Overview.of(timeline, (t for f in findings for t in f.frames)), Cases(timeline, voxels)
    for frame in linked_frames(folder.cells_path):
        overview.add(frame)
        cases.add(frame)
    cases.draw()

    cells = timeline.table["cells"]
    numbers = {
        "frames": len(field.frames),
        "cells in the first frame": cells.get(field.frames[0], 0),
        "cells in the last frame": cells.get(field.frames[-1], 0),
        "lineages": totals["founders"],
        "tracks": totals["tracks"],
        "divisions": totals["divisions"],
        "rejected detections": rejected,
    }
    data = {
        "unit": field.unit,
        "flat": field.flat,
        "time_step": field.geometry.time_step,
        "colours": COLOURS,
        "corners": timeline.corners.tolist(),
        "diameter": timeline.diameter,
        "slides": overview.slides(timeline, voxels, folder.records),
        "charts": timeline.charts(),
        "tree": tree.drawing(),
    }
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        name=PurePath(run["input"]["name"]).name[:200],
        field=field,
        numbers={name: int(number) for name, number in numbers.items()},
        findings=findings,
        timeline=timeline,
        tree=tree,
        cases=cases,
        rated=not run["stages"]["track"].get("depends_on", {}).get("preset"),
        methods=methods.paragraph(run, field),
        details=methods.details(run, field),
        data=data,
        counted=counted,
        plotly=_plotly(),
    )
    with replacing(folder.report_path) as partial:
        partial.write_bytes(page.encode(errors="replace"))


def _plotly() -> Markup:
    """plotly.js, which the Python package carries. Importing that would cost more than the whole report."""
    return Markup(Path(str(distribution("plotly").locate_file(_PLOTLY))).read_text("utf-8"))
