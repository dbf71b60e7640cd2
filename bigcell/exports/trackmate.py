"""The XML of Fiji's TrackMate, which Mastodon imports too."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import Template

from bigcell.errors import InputError
from bigcell.exports.counting import counted
from bigcell.exports.edges import EdgesByLineage
from bigcell.exports.spots import Feature, SpotIds, spot_features
from bigcell.store.exchange import to_trackmate
from bigcell.store.selection import ALL_LINEAGES, Selection
from bigcell.version import __version__

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ROWS = 20_000  # turned into text at once


def write(path: Path, selection: Selection, progress: bool) -> None:
    if max(selection.cell_count, selection.pieces["track"].to_numpy().max(initial=0)) >= 2**31:
        raise InputError("TrackMate numbers its spots and tracks in 31 bits. Export csv or geff instead.")
    batches = selection.batches(of_track=["generation"])
    features, ids = spot_features(list(next(batches)), selection), SpotIds(selection)
    before_spots, before_tracks, before_filter, rest = _frame(selection, features)
    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as spill:
        edges = EdgesByLineage(selection.pieces, spill)

        def spots() -> Iterator[tuple[pd.Series, dict[str, Any]]]:
            for cells in counted(batches, selection, progress):
                own, cells = ids.of(cells["id"]), to_trackmate(cells, selection.run)
                edges.add(cells, ids.of(cells["parent"]), own)
                values = {feature.key: feature.values(cells) for feature in features}
                yield cells["t"], {"ID": own, "name": cells["id"], **values}

        links = (
            (
                rows["lineage"],
                {"SPOT_SOURCE_ID": rows["source"], "SPOT_TARGET_ID": rows["target"], "CONFIDENCE": rows["confidence"]},
            )
            for rows in edges.sorted()
        )
        file.write(before_spots)
        _write_groups(file, 'SpotsInFrame frame="{0}"', "Spot", spots())
        file.write(before_tracks)
        _write_groups(file, 'Track name="Lineage {0}" TRACK_ID="{0}" TRACK_INDEX="{1}"', "Edge", links)
        file.write(before_filter)
        file.writelines(b'      <TrackID TRACK_ID="%d" />\n' % lineage for lineage in edges.lineages)
        file.write(rest)


def _frame(selection: Selection, features: list[Feature]) -> list[bytes]:
    """The document around its three long lists."""
    source = selection.run["input"]
    image = Path(source["name"])
    template = Template(Path(__file__).with_suffix(".xml").read_text("utf-8"), autoescape=True, trim_blocks=True)
    text = template.render(
        log=f"Written by bigcell {__version__}." + ("" if selection.lineages else f" {ALL_LINEAGES}"),
        calibrated=source["calibrated"],
        step=selection.geometry.time_step,
        features=features,
        cells=selection.cell_count,
        image=image if "shape" in source and image.is_absolute() else None,
        shape=source.get("shape", (selection.frames.stop, 1, 1, 1)),
        voxel=selection.geometry.voxel_size.tolist(),
    )
    return _NOT_XML.sub("\ufffd", text).encode().split(b"<!-- list -->\n")


def _write_groups(file: BinaryIO, opening: str, tag: str, batches: Iterator[tuple[Any, Mapping[str, Any]]]) -> None:
    """An element for each row, in one for each run of equal keys. `opening` takes the key and the run's index."""
    closing, current, count = f"      </{opening.split()[0]}>\n".encode(), None, 0
    for keys, columns in batches:
        for start in range(0, len(keys), _ROWS):
            part = np.asarray(keys)[start : start + _ROWS]
            lines = _lines(tag, {name: np.asarray(values)[start : start + _ROWS] for name, values in columns.items()})
            offsets, text = np.frombuffer(lines.buffers()[1], np.int32), memoryview(lines.buffers()[2])
            firsts = np.flatnonzero(np.diff(part, prepend=part[0] - 1))
            ends = offsets[np.append(firsts, len(part))].tolist()
            for key, begin, end in zip(part[firsts].tolist(), ends, ends[1:], strict=False):
                if key != current:
                    file.write(closing * bool(count) + f"      <{opening.format(key, count)}>\n".encode())
                    current, count = key, count + 1
                file.write(text[begin:end])
    file.write(closing * bool(count))


def _lines(tag: str, columns: Mapping[str, Any]) -> pa.StringArray:
    """Values are numbers, so nothing needs escaping. Java spells only NaN this way."""
    parts: list[Any] = [f"        <{tag}"]
    for name, values in columns.items():
        text = pa.array(values, mask=~np.isfinite(values)).cast(pa.string()).fill_null("NaN")
        parts[-1:] = [f'{parts[-1]} {name}="', text, '"']
    return pc.binary_join_element_wise(*parts, " />\n", "")
