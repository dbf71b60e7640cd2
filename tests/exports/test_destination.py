import shutil

import pytest
from exports.made import make_result
from filelock import FileLock
from scenes import command

import bigcell


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("name", "form"), [("a.xml", "trackmate"), ("a.csv", "csv"), ("res", "ctc"), ("= é & 'a'.geff", "geff")]
)
def test_an_export_is_replaced_only_when_asked(made, tmp_path, capsys, name, form):
    arguments = ("export", made.path, tmp_path / name, "--format", form, "--quiet")
    assert command(*arguments) == 0
    before = contents(tmp_path)
    assert command(*arguments, "--frames", "0:2") == 2 and "--overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert command(*arguments, "--frames", "0:2", "--overwrite") == 0
    assert contents(tmp_path) != before and [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("dest", "form"),
    [
        (".", "csv"),
        ("out", "ctc"),
        ("link", "ctc"),
        ("out/labels.ome.zarr", "ome-zarr"),
        ("out/labels.ome.zarr/new", "csv"),
        ("out/cells.parquet", "trackmate"),
        ("out/tracks.geff", "geff"),
        ("movie", "tiff"),
        ("movie/t0.tif", "tiff"),
        ("movie/t1.tif", "tiff"),
        ("theirs", "ctc"),
        ("theirs", "trackmate"),
        ("theirs/res_track.txt", "ctc"),
        ("theirs/res_track.txt/below", "ctc"),
        ("annotated", "csv"),
    ],
)
def test_overwrite_spares_all_else(made, tmp_path, dest, form):
    shutil.copytree(made.path, tmp_path / "out")
    result = bigcell.open_result(tmp_path / "out")
    result.write_run(result.run | {"input": result.run["input"] | {"name": str(tmp_path / "movie")}})
    bigcell.export(result.path, tmp_path / "annotated", format="csv", progress=False)
    (tmp_path / "link").symlink_to(result.path)
    for file in ("movie/t0.tif", "theirs/res_track.txt", "annotated/notes.txt"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("precious")
    before = contents(tmp_path)
    assert command("export", result.path, tmp_path / dest, "--format", form, "--overwrite") == 2
    assert contents(tmp_path) == before


def test_an_empty_folder_and_a_new_name_inside_the_result_will_do(tmp_path):
    result = make_result(tmp_path / "out", labelled=False)
    (tmp_path / "empty").mkdir()
    assert (bigcell.export(result, tmp_path / "empty", format="csv") / "cells.csv").exists()
    assert bigcell.export(result, result.path / "tracks.xml").exists()


def test_a_failed_export_leaves_the_earlier_one(made, tmp_path, monkeypatch):
    bigcell.export(made, tmp_path / "res", format="ctc", progress=False)
    before = contents(tmp_path)

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("bigcell.exports.ctc._Labels.write", full)
    assert command("export", made.path, tmp_path / "res", "--format", "ctc", "--overwrite") == 1
    assert contents(tmp_path) == before


def test_two_exports_do_not_share_a_destination(made, tmp_path):
    with FileLock(tmp_path / ".bigcell-lock.a.csv"), pytest.raises(bigcell.InputError, match="Another export"):
        bigcell.export(made, tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["a.zarr"], "--format"),
        (["a", "--format", "excel"], "trackmate"),
        (["a.csv", "--frames", "6:9"], "0:6"),
        (["a.csv", "--frames", "3:1"], "A:B"),
        (["a.csv", "--lineages", "1,99"], "no track 99"),
        (["a.csv", "--lineages", "AB"], "3,17"),
    ],
)
def test_bad_options_are_explained(made, tmp_path, capsys, arguments, remedy):
    assert command("export", made.path, tmp_path / arguments[0], *arguments[1:]) == 2
    assert remedy in capsys.readouterr().err and not list(tmp_path.iterdir())
