"""Corrections to a table of points. Cell c of frame t has the id 100 t + c; cells lie 12 um apart and drift."""

import numpy as np
import pandas as pd
import pytest
from scenes import command

import bigcell
from bigcell.errors import BigcellWarning

GRID = np.indices((2, 3, 3)).reshape(3, -1).T * 12.0 + np.random.default_rng(0).normal(0, 1, (18, 3))
POINTS = pd.concat(
    pd.DataFrame(GRID + np.array([0, 0, 0.5 * t]), columns=["z", "y", "x"]).assign(id=100 * t + np.arange(18), t=t)
    for t in range(8)
).assign(radius=3.0)
PLAIN = {i: i - 100 if i >= 100 else -1 for i in POINTS["id"]}


@pytest.fixture
def track(tmp_path, monkeypatch):
    monkeypatch.setattr("bigcell.report.page.write_report", lambda folder, *_: folder.report_path.touch())

    def run(text=None, points=POINTS, name="fixes.csv", **options):
        points.to_csv(tmp_path / "points.csv", index=False)
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
            options["corrections"] = tmp_path / name
        return bigcell.track(tmp_path / "points.csv", tmp_path / "out", progress=False, **options).cells.set_index("id")

    return run


def changed(cells):
    return {i: parent for i, parent in cells["parent"].items() if PLAIN.get(i) != parent}


def place(cell):
    return ",".join(f"{v:.1f}" for v in POINTS.set_index("id").loc[cell, ["t", "z", "y", "x"]]).replace(".0,", ",", 1)


def test_links_around_a_correction_are_solved_again(track):
    assert changed(track()) == {}
    cells = track("action,id,parent\nlink,401,300\nlink,400,301\nnot a cell,505,\n")
    assert changed(cells) == {401: 300, 400: 301, 505: -1, 605: 405}
    assert cells.loc[401, "confidence"] == 1 and cells.index[cells["rejected"]].tolist() == [505]
    assert cells.loc[605, "track"] == cells.loc[405, "track"]


def test_never_link_and_no_parent(track):
    cells = track("action,id,parent\nnever link,304,404\nlink,410,-1\n")
    assert cells.loc[404, "parent"] != 304 and cells.loc[410, "parent"] == -1


def test_a_missed_cell_is_linked_into_its_track_even_in_a_frame_without_points(track):
    text = f"action,t,z,y,x\nmissed cell,{place(404)}\nmissed cell,{place(207)}\nmissed cell,{place(600)}\n"
    cells = track(text, POINTS.query("id != 404 and t != 2"))
    first, second = cells.index[cells.index > 1000]
    assert cells.loc[[first, 307, second, 504], "parent"].tolist() == [107, first, 304, second]
    pd.testing.assert_frame_equal(track(text, POINTS.query("id != 404 and t != 2"), "a copy.csv"), cells)


def test_daughters_may_be_first_seen_in_different_frames(track):
    cells = track("action,id,parent\nlink,300,200\nlink,501,200\n", POINTS.query("id % 100 != 1 or t >= 5"))
    assert changed(cells) == {501: 200} and cells.loc[[200, 300, 501], "track"].nunique() == 3


def test_positions_and_a_spreadsheets_habits_give_the_same(track, tmp_path):
    header = "Action,t,z,y,x,Parent T,Parent Z,Parent Y,Parent X"
    rows = f"{header}\nLink,{place(401)},{place(300)}\n\nLINK,{place(301)},{place(400)}\n"
    assert changed(track("\ufeffMy fixes\n" + rows.replace(",", ";").replace(".", ","))) == {401: 300, 400: 301}


def test_corrections_accumulate_outlive_new_ids_and_can_be_withdrawn(track, tmp_path):
    track("action,id\nnot a cell,505\n")
    track("action,id\nnot a cell,310\n")
    renumbered = POINTS.assign(id=POINTS["id"] + 1, y=POINTS["y"] + 0.4)
    cells = track("action,id\nnot a cell,310\n", renumbered)
    assert cells.index[cells["rejected"]].tolist() == [311, 506]

    kept = tmp_path / "out" / "kept-corrections.csv"
    pd.read_csv(kept)[1:].to_csv(kept, index=False)
    assert changed(track()) == {310: -1, 410: 210}
    kept.unlink()
    assert changed(track()) == {}


def test_the_same_command_again_changes_nothing(track, tmp_path):
    text = (
        f"action,id,parent,t,z,y,x\nlink,401,300\nlink,410,-1\nmissed cell,,,3,40.123456,5,5\nnot a cell,,,{place(7)}\n"
    )
    track(text)
    files = [tmp_path / "out" / name for name in ("cells.parquet", "kept-corrections.csv")]
    before = files[0].stat().st_mtime_ns, files[1].read_text()
    track(text), track(), track(corrections=files[1])
    assert (files[0].stat().st_mtime_ns, files[1].read_text()) == before


def test_a_correction_whose_cell_is_gone_is_named_and_holds_nothing_up(track):
    track("action,id,parent\nlink,501,300\n")
    with pytest.warns(BigcellWarning, match=r"line 2 of kept-corrections.csv \(link: frame 3 .* matches no cell"):
        assert changed(track(points=POINTS.query("id != 501"))) == {601: 401}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("link,401,300\nnever link,401,300", "line 2 .* and line 3 .* linked and they are not"),
        ("link,401,300\nlink,401,302", "one parent"),
        ("link,401,300\nlink,401,-1", "one parent"),
        ("link,401,300\nlink,402,300\nlink,503,300", "two daughters"),
        ("link,605,505", r"kept-corrections.csv \(not a cell.* and line 2 of .*fixes.csv"),
        ("link,401,402", "1 to 4 frames apart"),
        ("link,701,101", "1 to 4 frames apart"),
        ("link,401,", "names no parent"),
        ("link,9999,300", "not in the result"),
        ("merge,401,300", "Give one of: link, never link"),
        ("not a cell,,,3,,5,5", "Give a z"),
        (f"not a cell,300,,{place(301)}", "different cells"),
    ],
)
def test_bad_corrections_are_refused_before_anything_changes(track, tmp_path, rows, message):
    def state():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}

    track("action,id\nnot a cell,505\n")
    before = state()
    with pytest.raises(bigcell.InputError, match=message):
        track(f"action,id,parent,t,z,y,x\n{rows}\n")
    assert state() == before


def edit(spots):
    """Two tracks swapped, a spot deleted, one nudged, one added, and a link cut. Spots are numbered anew."""
    spots = spots.set_index("id")
    spots.loc[[400, 401, 504, 312], "parent"] = [301, 300, 304, -1]
    spots.loc[305, "x"] += 1
    spots.loc[9000] = spots.loc[403] + 0
    spots.loc[9000, ["z", "parent"]] = [-9, 303]
    spots = spots.drop(404).reset_index().astype({"t": int, "parent": int})
    return spots.assign(id=spots["id"] + 7, parent=np.where(spots["parent"] < 0, -1, spots["parent"] + 7))


def test_an_edited_part_of_the_lineage_changes_only_what_was_edited(track):
    spots = track().reset_index().query("2 <= t < 6 and id % 100 < 15")[["id", "t", "z", "y", "x", "parent"]]
    text = edit(spots.assign(parent=spots["parent"].where(spots["t"] > 2, -1))).to_csv(index=False)

    cells = track(text)

    added = cells.index.max()
    assert changed(cells) == {400: 301, 401: 300, 404: -1, 504: 304, 312: cells.loc[312, "parent"], added: 303}
    assert cells.loc[312, "parent"] != 212 and cells.index[cells["rejected"]].tolist() == [404]
    pd.testing.assert_frame_equal(track(text), cells)


@pytest.mark.parametrize("chosen", [[], ["--lineages", "1,2,3,18"]])
def test_a_trackmate_export_comes_back_with_its_edits(track, tmp_path, chosen):
    from xml.etree import ElementTree

    track()
    assert command("export", tmp_path / "out", tmp_path / "a.xml", "--format", "trackmate", *chosen) == 0
    assert changed(track(corrections=tmp_path / "a.xml")) == {}
    tree = ElementTree.parse(tmp_path / "a.xml")
    for parent in tree.iter():
        ends = ("ID", "SPOT_SOURCE_ID", "SPOT_TARGET_ID")
        parent[:] = [e for e in parent if not any(int(e.get(end, 1)) % 100 == 2 or e.get(end) == "701" for end in ends)]
    tree.write(tmp_path / "a.xml")

    cells = track(corrections=tmp_path / "a.xml")

    # Only in an export of all lineages can a whole one be seen to be deleted.
    assert sorted(cells.index[cells["rejected"]]) == sorted([701] + ([] if chosen else [*range(2, 800, 100)]))


def test_a_lineage_of_another_movie_is_refused(track):
    spots = track().reset_index()
    with pytest.raises(bigcell.InputError, match="lie on cells of this result"):
        track(spots.assign(x=spots["x"] + 500).to_csv(index=False))


def test_corrections_that_a_new_segmentation_sets_against_each_other_are_named_and_stop_nothing(track):
    pair = pd.concat([POINTS, POINTS.query("id == 400").assign(id=450, z=lambda p: p["z"] + 2)])
    track(points=pair)
    track("action,id,parent\nlink,400,300\nlink,450,301\n", pair)
    merged = POINTS.assign(z=POINTS["z"] + (POINTS["id"] == 400))
    for _ in range(2):
        with pytest.warns(BigcellWarning, match="line 3 .* now contradicts line 2"):
            assert changed(track(points=merged)) == {}


def test_a_flat_table_needs_no_z(track):
    flat = POINTS.query("id % 100 < 9").assign(z=7.0)
    y, x = flat.set_index("id").loc[404, ["y", "x"]]
    cells = track(f"action,t,y,x\nmissed cell,4,{y},{x}\n", flat.query("id != 404"))
    assert cells.loc[cells.loc[504, "parent"], ["z", "parent"]].tolist() == [7, 304]
