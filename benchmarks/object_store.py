"""`bigcell run` from an S3-compatible server on loopback gives the result of a run from disk, and saves no secret.

    .venv/bin/pip install ".[s3]"
    python -m venv /tmp/moto && /tmp/moto/bin/pip install "moto[s3]" flask flask-cors
    .venv/bin/python benchmarks/object_store.py /tmp/moto/bin/moto_server

The server has an environment of its own, since it wants another botocore than s3fs does.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import s3fs
from measure import show, timed_process

import bigcell

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from writers import WRITERS

SECRET = "not-a-real-secret"
ALSO_READ = (
    "OME-Zarr 0.4",
    "OME-Zarr 0.5, sharded",
    "TIFF per frame, deflate",
    "ImageJ TIFF",
    "BigDataViewer HDF5, gzip",
)


@contextmanager
def serving(program: str) -> Iterator[s3fs.S3FileSystem]:
    """Points this process and its children at the server, and at nothing else."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ACCESS_KEY_ID="not-a-real-key",
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        no_proxy="127.0.0.1",
    )
    with subprocess.Popen([program, "-H", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield s3fs.S3FileSystem()
        finally:
            server.terminate()


def voxels(source: object) -> np.ndarray:
    return bigcell.open_movie(source).to_dask().compute()


def main(program: str, folder: Path) -> None:
    bigcell.simulate(folder / "simulation", workload="dense", shape=(4, 32, 128, 128), progress=False)
    local, remote = folder / "simulation/movie.ome.zarr", "s3://movies/movie.ome.zarr"
    with serving(program) as store:
        store.mkdir("movies")
        store.put(str(local), remote, recursive=True)
        for name, source in {"disk": local, "s3": remote}.items():
            show(source=name, **timed_process(["-m", "bigcell", "run", source, folder / name, "--quiet"], {}))
        disk, s3 = folder / "disk", folder / "s3"
        checks = {
            "same_labels": np.array_equal(voxels(disk / "labels.ome.zarr"), voxels(s3 / "labels.ome.zarr")),
            "same_cells": pd.read_parquet(disk / "cells.parquet").equals(pd.read_parquet(s3 / "cells.parquet")),
            "no_secret": not any(b"not-a-real" in path.read_bytes() for path in s3.rglob("*") if path.is_file()),
        }
        movie, expected = bigcell.open_movie(remote), voxels(local)
        before = [movie.frame_stamp(t) for t in (1, 2)]
        store.pipe(store.find(f"{remote}/0/c/2")[0], b"changed")
        checks["stamps_follow_frames"] = movie.frame_stamp(1) == before[0] and movie.frame_stamp(2) != before[1]
        for number, name in enumerate(ALSO_READ):
            (written := folder / str(number)).mkdir()
            path = WRITERS[name](written, expected[:, None]).relative_to(folder).as_posix()
            store.put(str(written), f"movies/{number}", recursive=True)
            checks[name] = np.array_equal(voxels(f"s3://movies/{path}"), expected)
    show(**checks)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(temporary))
