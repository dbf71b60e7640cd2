"""Installs each peer in an environment of its own, and times it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from measure import AVX2, timed_process
from movies import repeated, voxels
from threadpoolctl import threadpool_limits
from tracking_speed import swirling_lattice, time_bigcell, time_laptrack

HERE = Path(__file__).parent
REQUIREMENTS = {
    "dask-image": ["dask-image", "zarr"],
    "Cellpose": ["cellpose==3.1.1.2"],
    "StarDist": ["stardist>=0.9.2", "tensorflow-cpu", "setuptools<80"],
    "Ultrack": ["ultrack==0.8.0"],
    "laptrack": ["laptrack==0.17.1"],
    "btrack": ["btrack==0.7.0"],
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def install(folder: Path, peer: str) -> Path | None:
    """Its Python, or None if it does not install here."""
    home = folder / "environments" / peer
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python", "install", "--quiet", "--no-compile"]
        if subprocess.run([*pip, "--constraint", HERE.parent / "constraints.txt", *REQUIREMENTS[peer]]).returncode:
            return None
        (home / "installed").touch()
    return home / "bin" / "python"


def printed(python: object, script: Path, *arguments: object, environment: dict[str, str] = AVX2) -> float:
    """The number that ends a script's output."""
    command = list(map(str, [python, script, *arguments]))
    return float(subprocess.check_output(command, env=os.environ | ONE_THREAD | environment).split()[-1])


def peer_printed(python: Path, script: Path, *arguments: object) -> float | None:
    """None if the peer does not run here; its own error says why."""
    try:
        return printed(python, script, *arguments)
    except subprocess.CalledProcessError:
        return None


def on_images(folder: Path, dense: Path) -> Iterator[tuple[str, float | None]]:
    """Voxels per CPU-second on `dense`. The slow ones get a crop."""
    for peer in ("dask-image", "Cellpose", "StarDist", "Ultrack"):
        python, script = install(folder, peer), HERE / "peers" / f"run_{peer.lower().replace('-', '_')}.py"
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            if python is None:
                yield peer, None
            elif peer == "dask-image":
                movie = repeated(dense, 1)
                yield (
                    peer,
                    voxels(movie) / timed_process([script, movie / "0", temporary], ONE_THREAD | AVX2, python)["cpu_s"],
                )
            elif peer == "Ultrack":
                crop = zarr.open_array(dense.with_name("labels.ome.zarr") / "0", mode="r")[:4, :48, :192, :192]
                np.save(Path(temporary, "labels.npy"), np.unique(crop, return_inverse=True)[1].astype(np.int32))
                yield peer, peer_printed(python, script, Path(temporary, "labels.npy"), temporary)
            else:
                yield peer, peer_printed(python, script)


def on_points(folder: Path, cells: int, frames: int = 5) -> Iterator[tuple[str, float | None]]:
    """Detections per CPU-second, without imports or compilation; bigcell and laptrack as the best of three."""
    with threadpool_limits(1):  # as in a run, and as for the peers
        rate = max(time_bigcell(cells, frames)[0] for _ in range(3))
    yield "bigcell", rate
    python = install(folder, "laptrack")
    yield "laptrack", python and max(time_laptrack(python, cells, frames)[0] for _ in range(3))
    python, table = install(folder, "btrack"), points_table(folder, cells, frames)
    seconds = python and peer_printed(python, HERE / "peers" / "run_btrack.py", table)
    yield "btrack", seconds and len(pd.read_csv(table)) / seconds


def points_table(folder: Path, cells: int, frames: int) -> Path:
    found = (frame for frame, _ in swirling_lattice(cells, frames))
    table = pd.concat(pd.DataFrame(f.positions, columns=list("zyx")).assign(id=f.ids, t=f.t) for f in found)
    table.to_csv(folder / "points.csv", index=False)
    return folder / "points.csv"
