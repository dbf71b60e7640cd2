import pytest

from bigcell import InputError
from bigcell.movie.points import read_points


def read(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return read_points(tmp_path / "a.csv", with_parents=True)


@pytest.mark.parametrize(
    "text",
    [
        "id,t,z,y,x,parent\n7,0,1.5,2,3,-1\n4,1,1,2.25,3,7\n",
        "\ufeffID;T;Z;Y;X;Parent\r\n7;0;1,5;2;3;\r\n4;1;1;2,25;3;7\r\n;;;;;\r\n",
        "Embryo 3, day 2\n\nparent\tx (µm)\ty (µm)\tz (µm)\tt\tid\tnote\n"
        "7\t3\t2.25\t1\t1\t4\tok\n\n-1\t3\t2\t1.5\t0.0\t7\t\n",
        '"id", "t", "z", "y", "x", "parent"\n7, 0, "1,5", 2, 3, -1\n4, 1, 1, 2.25, 3, 7',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    points = read(tmp_path, text).drop(columns="radius")
    assert points.to_dict("list") == {
        "id": [7, 4],
        "t": [0, 1],
        "y": [2, 2.25],
        "x": [3, 3],
        "z": [1.5, 1],
        "parent": [-1, 7],
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1;0;1,234;3;-1", "Line 2.*'1,234' for y"),
        ("1;0.5;1;3;-1", "Line 2.*whole number"),
        ("1;0;1;3;-1\n\n1;1;1;3;-1", "Line 4.*repeats an id"),
        ("1;0;1;;-1", "Line 2.*for x"),
        ("1;0;1;3;2\n2;0;5;3;-1", "Line 2.*earlier frame"),
    ],
)
def test_faults_name_their_line(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "id;t;y;x;parent\n" + rows)
