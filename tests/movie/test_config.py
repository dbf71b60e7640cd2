import pytest

from bigcell import InputError
from bigcell.config import read_config
from bigcell.settings import Settings


def settings(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text.encode())
    return Settings.of({"config": tmp_path / name, **options})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.toml",
            'diameter = 7.5\nvoxel-size = [2, 0.26, 0.26]\nframes = "1:30"\n[rest]\nhindsight = false\nmask = "m.tif"',
        ),
        ("a.yaml", "Diameter: 7,5\nvoxel_size: 2,0.26,0.26\nframes: 1:30\nno-hindsight: yes\nmask: m.tif  # yolk\n"),
        (
            "a.json",
            '{"diameter": 7.5, "voxel_size": [2, 0.26, 0.26], "frames": [1, 30], "hindsight": false, "mask": "m.tif"}',
        ),
        (
            "a.toml",
            "Embryo 3\n\nDIAMETER = 7,5\nvoxel size = 2; 0,26; 0,26\nframes = 1:30\nhindsight = FALSE\nmask = m.tif",
        ),
        (
            "a.csv",
            "\ufeffSetting;Value\r\nDiameter (µm);7,5;;\r\n;;\r\nVoxel size;2;0,26;0,26\r\n"
            "frames;1:30\r\nhindsight;0\r\nmask;m.tif",
        ),
        ("a.csv", 'diameter,7.5\n"voxel_size","2,0.26,0.26"\nframes,1:30\nhindsight,off\nmask,m.tif\n'),
        ("a.txt", "# day 2\n--diameter 7.5\n--voxel-size 2,0.26,0.26\n--frames 1:30\n--no-hindsight\n--mask m.tif\n"),
        ("a.cfg", "[run]\ndiameter\t7.5\nvoxel_size: 2 x 0,26 x 0,26\nframes 1:30\nhindsight=no\nmask='m.tif'\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    expected = {"diameter": 7.5, "voxel_size": (2, 0.26, 0.26), "frames": (1, 30), "hindsight": False}
    assert settings(tmp_path, name, text) == Settings(**expected, mask=tmp_path / "m.tif", config=tmp_path / name)


def test_the_command_line_wins_unless_it_is_silent(tmp_path):
    text = "diameter = 7\nworkers = 3\nflips = true\nmemory = '4GB'"
    found = settings(tmp_path, "a.toml", text, diameter="9", workers=None, flips=False, memory="2GB")
    assert (found.diameter, found.workers, found.flips, found.memory) == (9, 3, True, 2e9)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "diamter = 7", "unknown setting 'diamter'. Did you mean 'diameter'"),
        ("a.txt", "diamter 7", "Did you mean 'diameter'"),
        ("a.csv", "Cell size;7,5\nworkers;2", "unknown setting 'cell_size'"),
        ("a.yaml", "diameter: 7\ndiameter: 8", "--diameter twice"),
        ("a.txt", "max-distance = 1,234", r"a\.txt: '1,234' is not valid"),
        ("a.txt", "flips = perhaps", "'perhaps' is not valid"),
        ("a.txt", "model =", "no value for --model"),
        ("a.json", '{"diameter": 7', "not valid JSON"),
        ("a.yaml", "just some words", "holds no settings"),
    ],
)
def test_faults_are_explained(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        settings(tmp_path, name, text)


def test_sections_and_types_are_kept(tmp_path):
    (tmp_path / "a.yml").write_text("gpu:\n  cores: 8\n  walltime: 12:00:00\n  extra: [--gres=gpu:1]\n")
    assert read_config(tmp_path / "a.yml") == {"gpu": {"cores": 8, "walltime": "12:00:00", "extra": ["--gres=gpu:1"]}}
