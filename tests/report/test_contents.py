import html
import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from lineages import as_result, wandering

from bigcell.report import tree as trees
from bigcell.report.page import write_report
from bigcell.report.stream import linked_frames
from bigcell.store import batches


def report(path, cells, **changes):
    folder, run = as_result(path, cells)
    write_report(folder, run | changes, None)
    return folder.report_path.read_text("utf-8")


def findings(page):
    blocks = re.findall(r'<div class="finding">(.*?)\n</div>', page, re.S)
    return [" ".join(html.unescape(re.sub("<.*?>", "", block)).split()) for block in blocks]


def data(page):
    return json.loads(re.search(r'<script id="data".*?>(.*?)</script>', page)[1])


def without(cells, gone):
    """Children of the cells that go are linked to their grandparents."""
    parents = cells["parent"].replace(dict(zip(cells["id"][gone], cells["parent"][gone], strict=True)))
    return cells.assign(parent=parents)[~gone]


def test_the_stream_agrees_with_the_whole_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_ROWS", 17)
    cells = wandering(9, 20, dividing=0.15, ending=0.1)
    cells = without(cells, cells["t"] == 4)
    ids = dict(enumerate(np.random.default_rng(0).choice(2**62, cells["id"].max() + 1))) | {-1: -1}
    cells = cells.assign(id=cells["id"].map(ids), parent=cells["parent"].map(ids))
    frames = linked_frames(as_result(tmp_path, cells)[0].cells_path)
    streamed = np.concatenate([frame.take(np.arange(len(frame))) for frame in frames])

    graph = nx.DiGraph(list(zip(cells["parent"], cells["id"], strict=True)))
    graph.remove_node(-1)
    assert dict(zip(streamed["id"], streamed["children"], strict=True)) == dict(graph.out_degree)
    lineages = {frozenset(streamed["id"][streamed["lineage"] == n]) for n in streamed["lineage"]}
    assert lineages == set(map(frozenset, nx.weakly_connected_components(graph)))
    assert (streamed["born"] == cells.groupby("track")["t"].min()[streamed["track"]]).all()
    linked = streamed[streamed["gap"] > 0]
    assert (linked["parent_point"] == cells.set_index("id").loc[linked["parent"], list("zyx")]).all(axis=None)


def test_a_sound_movie_has_no_findings_however_fast_it_divides(tmp_path):
    cells = wandering(6, 30, dividing=0.5)
    page = report(tmp_path, cells)
    assert findings(page) == [] and "Nothing stands out" in page
    charts = data(page)["charts"]
    assert charts["cells"] == cells.groupby("t").size().tolist()
    assert charts["divisions"] == [*np.diff(charts["cells"]), 0]
    assert charts["size"] == pytest.approx(cells.groupby("t")["volume"].median().tolist(), rel=0.02)


def test_a_blank_frame_and_a_jump_are_named(tmp_path):
    cells = wandering(10, 50)
    cells.loc[cells["t"] >= 7, "x"] += 20
    blank, jump = findings(page := report(tmp_path, without(cells, cells["t"] == 3)))
    assert blank.startswith("No cells in 1 frame") and blank.endswith("frame 3")
    assert re.fullmatch(r"The sample jumps in 1 frame.* frame 7 by (19\.9|20|20\.1) µm", jump)
    assert data(page)["charts"]["cells"][2:5] == [50, 0, 50]


def test_a_fall_in_the_count_is_named_with_the_tracks_that_end_away_from_the_sides(tmp_path):
    cells = wandering(8, 200)
    cells.loc[cells["track"] <= 60, list("zyx")] = 30
    cells.loc[cells["track"] <= 10, "x"] = cells["x"].min()
    page = report(tmp_path, cells[(cells["t"] < 5) | (cells["track"] > 60)])
    change, lost = findings(page)
    assert change.endswith("frame 5 from 200 to 140")
    assert lost.startswith("50 tracks of 200 end inside the tissue") and lost.endswith("frame 4 50 tracks")
    assert np.sum(data(page)["charts"]["breaks"], axis=0).tolist() == [0, 0, 0, 0, 50, 0, 0, 0]


def test_a_missed_link_shows_as_an_end_and_a_start(tmp_path):
    cells = wandering(6, 30)
    cells.loc[cells["track"] == 7, list("zyx")] = 15
    cells.loc[(cells["track"] == 7) & (cells["t"] >= 3), "track"] = 99
    cells.loc[cells["id"] == 97, "parent"] = -1
    end, start = findings(page := report(tmp_path, cells))
    assert end.startswith("1 track of 31 ends") and start.startswith("1 track of 31 starts")
    assert re.findall(r"<h3>Cell (\d+)", page) == ["67", "97"]


def test_warnings_and_unused_corrections_lead_the_page_as_text(tmp_path):
    track = {"seconds": 1, "corrections": {"kept": 3, "unused": ["line 2 matches no cell"]}}
    page = report(tmp_path, wandering(2, 5), warnings=["<b>Odd</b>. Look."], stages={"track": track})
    assert findings(page) == ["<b>Odd</b>. Look.", "A correction was not used. Line 2 matches no cell"]
    assert "constrained by 2 manual corrections" in page


def test_the_least_certain_links_are_listed_in_order(tmp_path):
    cells = wandering(12, 100)
    listed = re.findall(r"<h3>(\d+) → (\d+) ", report(tmp_path, cells))
    assert np.array(listed, int).tolist() == cells.nsmallest(24, "confidence")[["parent", "id"]].to_numpy().tolist()


def test_a_tree_that_is_too_large_keeps_whole_lineages(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_MOST_TRACKS", 60)
    cells = wandering(12, 100, dividing=0.1)
    tree = pd.DataFrame(data(report(tmp_path, cells))["tree"])
    assert 30 < len(tree) <= 60
    assert tree["last"].tolist() == cells.groupby("track")["t"].max()[tree["track"]].tolist()
    leaves = tree.drop(tree["mother"], errors="ignore")
    assert (leaves["last"] == 11).all() and sorted(leaves["place"]) == list(range(len(leaves)))


def test_a_single_lineage_that_is_too_large_keeps_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_MOST_TRACKS", 60)
    page = report(tmp_path, wandering(8, 1, dividing=1))
    assert "It holds 31 of the 255 tracks, born before frame 5" in page


@pytest.mark.parametrize(("frames", "cells"), [(130, 2500), (2500, 2)])
def test_large_results_give_a_small_page(tmp_path, frames, cells):
    page = report(tmp_path, wandering(frames, cells, dividing=0.001))
    assert len(page) < 11e6
    assert len(data(page)["charts"]["t"]) <= 2000 and len(data(page)["slides"]) <= 200


def test_frame_numbers_far_apart_cost_nothing(tmp_path):
    cells = wandering(2, 5)
    late = cells.assign(t=cells["t"] + 10**12, id=cells["id"] + 10, parent=-1, track=cells["id"] + 10)
    assert findings(report(tmp_path, pd.concat([cells, late])))[0].endswith("frame 2 to 999999999999")
