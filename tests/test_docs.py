"""The manual's commands and snippets run, and its links lead somewhere."""

import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from scenes import command
from stand_ins import make_stand_ins

from bigcell.cli.parser import COMMANDS, build_parser
from bigcell.pipeline import tools
from bigcell.preview.settings import PreviewSettings
from bigcell.settings import Settings, SimulationSettings, TrainingSettings, flag

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# These need a screen, a cluster, a GPU, a server or a vendor's file, so they are only parsed.
OUT_OF_REACH = re.compile(r"^view |--cluster|--scheduler|cuda|://|\.nd2")
SMALLER = {"train": ["--steps", "2"], "simulate": ["--shape", "2,12,48,48"]}
WRITTEN = {"run": "OUT", "segment": "OUT", "track": "OUT", "demo": "OUT", "export": "DEST", "simulate": "DEST"}
WRITTEN |= {"train": "MODEL"}


def fenced(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def shown_commands():
    """The arguments of each `bigcell` line in a block."""
    for text in PAGES.values():
        text = re.sub(r"\\\n +", "", text)
        lines = re.findall(r"^    (.+)", text, re.M) + "".join(fenced(text, "(?:sh|bash)")).splitlines()
        for line in lines:
            if found := re.match(r"(?:\w+=\S+ )*(?:scripts/)?bigcell (.*?)(?: +#.*| &)?$", line):
                yield found[1]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    make_stand_ins(folder)
    return folder


@pytest.mark.filterwarnings("ignore::bigcell.BigcellWarning")
@pytest.mark.parametrize("line", sorted(set(shown_commands())))
def test_each_command_runs(line, stand_ins, tmp_path, monkeypatch):
    words = shlex.split(line)
    given = vars(build_parser().parse_args(words))
    name, settings = given["command"], COMMANDS[given["command"]].settings
    settings(**{item.name: given.get(item.name) for item in fields(settings)})
    if OUT_OF_REACH.search(line):
        return
    written = given.get(WRITTEN.get(name))
    for word in {word.split("/")[0] for word in words if word != written or words.count(word) > 1}:
        if word and (path := stand_ins / word).exists():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / word)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "_DEMO", SimulationSettings(workload="dense", shape=(2, 16, 64, 64)))
    smaller = [] if given.get("lineage") or given.get("tracker") else SMALLER.get(name, [])
    assert command(*words, *smaller, *["--frames", "0:2"] * bool(given.get("frames"))) == 0
    assert written is None or Path(written).exists()


@pytest.mark.parametrize("page", [path for path, text in PAGES.items() if fenced(text, "python")], ids=lambda p: p.name)
def test_the_python_snippets_of_each_page_run(page, stand_ins, tmp_path, monkeypatch):
    code = "\n".join(fenced(PAGES[page], "python"))
    for name in {*re.findall(r'(?:open_\w+|read_\w+|run|track)\("([\w.-]+)', code)}:
        if (path := stand_ins / name).exists():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    points = np.random.default_rng(0).random((5, 3)) * 50
    exec(code, {"my_points": [(t, 5 * t + np.arange(5), points) for t in range(3)]})


def test_the_config_files_shown_are_valid(tmp_path):
    for number, text in enumerate(fenced(PAGES[ROOT / "docs" / "formats.md"], "toml")):
        (tmp_path / f"{number}.toml").write_text(text, "utf-8")
        assert Settings.of({"config": tmp_path / f"{number}.toml"}) != Settings(config=tmp_path / f"{number}.toml")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_and_scripts_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", PAGES[page]):
        name, _, anchor = target.partition("#")
        path = (page.parent / name).resolve() if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target
    scripts = re.findall(r"\b(?:benchmarks|scripts|tests)/[\w/]+\.py", PAGES[page])
    assert [name for name in scripts if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in list(PAGES)[1:] if f"(docs/{page.name}) |" not in PAGES[ROOT / "README.md"]] == []


def test_every_option_is_documented():
    of_runs = {item.name for item in fields(Settings)}
    for settings, page in {
        Settings: "running.md",
        TrainingSettings: "training.md",
        PreviewSettings: "tuning.md",
    }.items():
        names = {item.name for item in fields(settings)} - (of_runs if settings is PreviewSettings else set())
        assert [name for name in names if f"`{flag(name)}" not in PAGES[ROOT / "docs" / page]] == []
