import re
from dataclasses import fields
from pathlib import Path

from bigcell.settings import Settings, TrainingSettings, flag

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text("utf-8"), re.S)), names)
    assert set(names["result"].cells["t"]) == {0, 1}


def test_every_option_is_documented():
    for settings, page in {Settings: "running.md", TrainingSettings: "training.md"}.items():
        text = (DOCS / page).read_text("utf-8")
        assert [item.name for item in fields(settings) if f"`{flag(item.name)}" not in text] == []
