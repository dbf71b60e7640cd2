"""The exports of a real run say the same as its table."""

import geff
import numpy as np
import pandas as pd
import tifffile
import zarr
from ctc_metrics import validate_sequence
from exports.made import edges, kept
from geff.validate.data import ValidationConfig

import bigcell


def test_every_format_holds_the_run(simulation, tmp_path):
    result = bigcell.run(simulation / "movie.ome.zarr", tmp_path / "out", frames="1:", progress=False)
    names = ("a.xml", "a.geff", "a.csv", "a.tif", "a.ome.zarr")
    spots, graph, table, stack, labels = (bigcell.export(result, tmp_path / name, progress=False) for name in names)
    cells, by_track = kept(result), result.labels_by_track.compute()
    assert bigcell.evaluate(result, spots, within=0.01)["TRA"] == 1
    strict = ValidationConfig(graph=True, tracklet=True, lineage=True)
    assert set(geff.read(graph, data_validation=strict)[0].edges) == edges(cells) == edges(pd.read_csv(table))
    assert {"mean_c0", "x_max", "on_border"} <= set(pd.read_csv(table)) and b"MEAN_INTENSITY_CH1" in spots.read_bytes()
    assert [set(np.unique(frame)) - {0} for frame in by_track[1:]] == cells.groupby("t")["track"].agg(set).tolist()
    np.testing.assert_array_equal(tifffile.imread(stack), by_track[1:])
    np.testing.assert_array_equal(zarr.open_array(labels / "0", mode="r")[:], by_track)
    challenge = bigcell.export(result, tmp_path / "01_RES", format="ctc", progress=False)
    assert validate_sequence(str(challenge), threads=1)["Valid"] == 1
