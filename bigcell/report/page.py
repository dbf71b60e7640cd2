"""report.html: one page that needs no other file."""

import base64
import io
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from bigcell.atomic import replacing
from bigcell.movie.movie import Movie
from bigcell.report.pictures import draw_counts, draw_overlay
from bigcell.store.folder import Folder


def write_report(folder: Folder, run: dict[str, Any], movie: Movie | None) -> None:
    cells = pd.read_parquet(folder.cells_path, columns=["id", "t", "z", "y", "x", "parent", "track", "rejected"])
    kept = cells[~cells["rejected"]]
    children = kept.loc[kept["parent"] != -1, "parent"].value_counts()
    frames = range(*run["frames"]) if run["frames"] else sorted(set(cells["t"]))
    counts = kept["t"].value_counts().reindex(frames, fill_value=0)
    numbers = {
        "Frames": len(frames),
        "Cells in the first frame": counts.iloc[0],
        "Cells in the last frame": counts.iloc[-1],
        "Tracks": kept["track"].nunique(),
        "Divisions": (children > 1).sum(),
        "Detections rejected by tracking": len(cells) - len(kept),
    }
    pictures = {"Cells over time": draw_counts(counts)}
    if overlay := draw_overlay(folder, run, kept, movie):
        pictures = {"Outlines": overlay, **pictures}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("page.html").render(
        run=run, numbers=numbers, pictures={title: _encode(figure) for title, figure in pictures.items()}
    )
    with replacing(folder.report_path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _encode(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return base64.b64encode(png.getvalue()).decode()
