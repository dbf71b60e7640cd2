import io
import pickle
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from writers import WRITERS

from bigcell import InputError, open_movie
from bigcell.movie.points import read_points

MOVIE = np.random.default_rng(0).integers(1, 60000, (2, 1, 18, 20, 70)).astype(np.uint16)


class RangeHandler(SimpleHTTPRequestHandler):
    def send_head(self):
        path = Path(self.translate_path(self.path))
        if "Range" not in self.headers or not path.is_file():
            return super().send_head()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        data = path.read_bytes()[
            slice(int(first), int(last) + 1 if last else None) if first else slice(-int(last), None)
        ]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return io.BytesIO(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def address(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RangeHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "name",
    ["OME-Zarr 0.4", "OME-Zarr 0.5, sharded", "ImageJ TIFF", "OME BigTIFF, tiled, deflate", "BigDataViewer HDF5, gzip"],
)
def test_a_movie_on_a_web_server(tmp_path, address, name):
    movie = pickle.loads(pickle.dumps(open_movie(f"{address}/{WRITERS[name](tmp_path, MOVIE).name}")))
    assert movie.on_disk and not movie.stored.paths
    np.testing.assert_array_equal(movie.read(1), MOVIE[1, 0])
    stamp = movie.frame_stamp(1)
    assert stamp == movie.frame_stamp(1)
    for path in tmp_path.rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes() + b" ")
    assert stamp != movie.frame_stamp(1)


def test_a_wrong_address_is_named_but_a_secret_never_is(address):
    with pytest.raises(InputError, match=r"gone\.zarr does not exist"):
        open_movie(f"{address}/gone.zarr")
    for secret in (address.replace("//", "//me:hunter2@") + "/a.zarr", f"{address}/a.tif?signature=hunter2"):
        with pytest.raises(InputError, match="credentials") as caught:
            open_movie(secret)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(InputError, match="credentials"):
        read_points(address.replace("//", "//me:hunter2@") + "/a.csv")
