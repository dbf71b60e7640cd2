import base64
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from lineages import wandering
from PIL import Image
from scenes import DIAMETER, VOXEL, balls, lattice, photograph

import bigcell
from bigcell.report.page import write_report

NAME = """<img src=x onerror=alert(1)> & "é" {{ 7 * 7 }} <!--<script>.zarr"""
SHAPE = (18, 54, 54)


@pytest.fixture(scope="module")
def result(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    movie = shutil.copytree(simulation / "movie.ome.zarr", folder / NAME)
    return bigcell.run(movie, folder / "out", diameter=6, progress=False)


def picture(locator):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(locator.get_attribute("href").partition(",")[2]))))


def test_the_page_works_offline_and_names_stay_text(result, visit):
    page = visit(result.report_path)
    assert page.inner_text("h1") == NAME and page.title() == f"bigcell: {NAME}"
    assert page.locator("img").count() == 0
    for chart in ("xy", "xz", "cells", "divisions", "sizes", "speeds", "breaks", "tree"):
        assert page.evaluate(f"document.getElementById('{chart}').data.length") > 0
    assert "Scherr" in page.inner_text("blockquote") and "Time to segment" in page.inner_text("#methods")
    buttons = page.eval_on_selector_all("#tree .modebar-btn", "all => all.map(button => button.dataset.title)")
    assert len(buttons) == 6 and not any("share" in title.lower() or "cloud" in title.lower() for title in buttons)

    kept = result.cells[~result.cells["rejected"]]
    before = page.locator("#xy").screenshot(), page.get_attribute("#xy image", "href")
    page.locator("#slider").fill("3")
    assert page.inner_text("#frame").endswith(f": {(kept['t'] == 3).sum()} cells")
    assert page.locator("#xy").screenshot() != before[0] and page.get_attribute("#xy image", "href") != before[1]
    dots = page.evaluate("(({ text, x }) => [text, [...x]])(document.getElementById('xy').data[0])")
    assert dots[1] == pytest.approx(kept.set_index("id")["x"][list(map(int, dots[0]))].tolist(), abs=1e-3)

    span = "(([low, high]) => high - low)(document.getElementById('tree').layout.xaxis.range)"
    whole = page.evaluate(span)
    page.hover("#tree")
    page.click("#tree [data-title='Zoom in']")
    assert page.evaluate(span) < whole


def test_a_crop_outlines_the_cell_that_it_names(result, visit):
    figure = visit(result.report_path).locator("#links figure").nth(1)
    cell = result.cells.nsmallest(1, "confidence").iloc[0]
    assert f"Frame {cell['t']}," in figure.inner_text()
    dot = figure.locator("circle[color=white]")
    assert dot.text_content() == f"cell {cell['id']}"
    outlines = picture(figure.locator("image.outlines"))
    centre = np.argwhere(outlines == 2).mean(axis=0) * 100 / outlines.shape[1]
    assert centre == pytest.approx([float(dot.get_attribute(name)) for name in ("cy", "cx")], abs=5)
    assert picture(figure.locator("image").first).std() > 10


def test_a_verdict_becomes_a_correction_that_tracking_obeys(result, visit, tmp_path):
    page = visit(result.report_path)
    for verdict in ("right", "wrong"):
        page.get_by_label(verdict).first.check()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "corrections.csv")
    cell = result.cells.nsmallest(1, "confidence").iloc[0]
    assert pd.read_csv(tmp_path / "corrections.csv").to_numpy().tolist() == [["never link", cell["id"], cell["parent"]]]
    again = bigcell.track(result, tmp_path / "out", corrections=tmp_path / "corrections.csv", progress=False)
    assert not ((again.cells["id"] == cell["id"]) & (again.cells["parent"] == cell["parent"])).any()


def test_without_the_movie_thumbnails_and_outlines_remain(result, visit, tmp_path):
    copy = bigcell.open_result(shutil.copytree(result.path, tmp_path / "out"))
    write_report(copy, copy.run | {"input": copy.run["input"] | {"name": str(tmp_path / "gone.zarr")}}, None)
    page = visit(copy.report_path)
    assert picture(page.locator("#xy image")).max() > 100
    assert page.locator("#outlines image").count() == page.locator("#outlines image.outlines").count() == 6


def run(image, out, axes):
    return bigcell.run(image, out, axes=axes, voxel_size=VOXEL, diameter=DIAMETER, progress=False)


@pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")
@pytest.mark.parametrize(
    ("make", "words", "charts"),
    [
        (lambda truth, out: run(photograph(truth > 0), out, "ZYX"), "18 cells, in a single frame", 2),
        (lambda truth, out: run(photograph([truth[4] > 0] * 3), out, "TYX"), "segmented in 2D", 7),
        (lambda truth, out: run(np.zeros((2, *SHAPE), np.uint8), out, "TZYX"), "No nuclei were found", 2),
        (lambda truth, out: bigcell.track(np.stack([truth] * 2), out, voxel_size=VOXEL), "segmented beforehand", 8),
        (lambda truth, out: bigcell.track(wandering(3, 9)[["id", "t", "y", "x"]], out), "taken from a table", 6),
    ],
    ids=["one frame", "2D", "no cells", "labels", "points"],
)
def test_every_kind_of_result_has_a_sound_page(visit, tmp_path, make, words, charts):
    page = visit(make(balls(SHAPE, lattice(SHAPE)), tmp_path).report_path)
    text = " ".join(page.inner_text("body").split())
    assert words in text and not {"nan", "NaN", "None", "undefined", "inf"} & set(text.split())
    assert page.locator(".js-plotly-plot").count() == charts
