"""Tiny files for the names that the manual's commands use."""

import shutil

import numpy as np
import pandas as pd
import tifffile
import writers
import zarr
from scenes import VOXEL, save_stack

import bigcell
from bigcell.models.files import DEFAULT_MODEL


def make_stand_ins(folder):
    truth = folder / "truth"
    bigcell.simulate(truth, workload="dense", shape=(3, 16, 64, 64), seed=1, progress=False)
    shutil.copytree(truth / "movie.ome.zarr", folder / "movie.ome.zarr")
    image, masks = (zarr.open_array(truth / f"{name}.ome.zarr" / "0", mode="r")[:] for name in ("movie", "labels"))
    result = bigcell.run(folder / "movie.ome.zarr", folder / "out", progress=False)

    writers.ome_zarr(folder, np.stack([image] * 2, axis=1), VOXEL, name="plate.ome.zarr/B/2/0")
    for name, ome in {
        "": {"plate": {"wells": [{"path": "B/2"}]}},
        "B": {},
        "B/2": {"well": {"images": [{"path": "0"}]}},
    }.items():
        zarr.open_group(folder / "plate.ome.zarr" / name, mode="a").attrs["ome"] = ome | {"version": "0.5"}
    writers.ilastik(folder, masks[:, None], VOXEL).rename(folder / "masks.h5")
    for name in ("scans", "data/images", "data/masks"):
        (folder / name).mkdir(parents=True)
    for t in range(len(image)):
        tifffile.imwrite(folder / "scans" / f"t{t}_ch1.tif", image[t])
        save_stack(folder / "data" / "images" / f"{t}.tif", image[t])
        save_stack(folder / "data" / "masks" / f"{t}.tif", masks[t].astype(np.uint16))

    lineage = pd.read_csv(truth / "truth.csv")
    lineage.to_csv(folder / "lineage.csv", index=False)
    lineage.drop(columns="parent").to_csv(folder / "points.csv", index=False)
    link = result.cells[result.cells["parent"] != -1].head(1).assign(action="never link")
    for name in ("corrections.csv", "fixes.csv"):
        link[["action", "id", "parent"]].to_csv(folder / name, index=False)
    tracked = bigcell.track(folder / "points.csv", folder / "tracked", progress=False)
    bigcell.export(tracked, folder / "edited.xml", progress=False)
    (folder / "embryo.toml").write_text("max-distance = 12\n")
    shutil.copy(DEFAULT_MODEL, folder / "my-model.safetensors")
