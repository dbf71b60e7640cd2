"""How a result was made: a paragraph for a paper, and the settings in full."""

import hashlib
from dataclasses import fields
from pathlib import PurePath
from typing import Any

from bigcell.models.files import DEFAULT_MODEL
from bigcell.report.field import Field
from bigcell.report.findings import counted
from bigcell.settings import Settings, flag
from bigcell.tracking.frames import LONGEST_LINK

_PAPER = "Scherr, Löffler, Böhland and Mikut, PLOS ONE, 2020"
_LONGEST_VALUE = 1000


def paragraph(run: dict[str, Any], field: Field) -> str:
    program = f"bigcell {run['versions']['bigcell']}"
    segment, track = (run["stages"].get(name, {}) for name in ("segment", "track"))
    frames = counted(len(field.frames), "frame")
    if field.geometry.time_step and len(field.frames) > 1:
        frames += f", {duration(field.geometry.time_step)} apart"
    if not segment:
        sentences = [f"Cell positions ({frames}) were taken from a table and processed with {program}."]
    elif not segment["depends_on"]["model"]:
        sentences = [f"Cells segmented beforehand ({frames}) were measured with {program}."]
    else:
        sentences = [f"Nuclei were segmented in {2 if field.flat else 3}D ({frames}{_voxels(field)}) with {program}."]
        sentences += _segmentation(segment, field)
    if len(field.frames) > 1:
        sentences += _tracking(track, run["settings"], field)
    return " ".join(sentences)


def details(run: dict[str, Any], field: Field) -> dict[str, dict[str, str]]:
    """Tables by their titles."""
    source = run["input"]
    movie = {"Input": source["name"], "Frames": f"{field.frames[0]} to {field.frames[-1]}"}
    if field.has_labels:
        movie["Shape (T, Z, Y, X)"] = _product(source["shape"], "d")
        movie["Voxel size (Z, Y, X)"] = f"{_product(field.geometry.voxel_size)} {field.unit}"
        roi = run["stages"]["segment"]["depends_on"]["roi"]
        if roi != [[0, n] for n in source["shape"][1:]]:
            movie["Region (Z, Y, X)"] = _as_typed("roi", roi)
        if len(source["channels"]) > 1:
            movie["Channel"] = f"{source['channel']} {source['channels'][source['channel']]}"
        if source["position"]:
            movie["Position"] = source["position"]
    if field.geometry.time_step:
        movie["Time step"] = duration(field.geometry.time_step)
    settings = {flag(name): _as_typed(name, value) for name, value in _given(run).items()}
    chosen = run["stages"].get("segment", {}).get("chosen", {})
    settings |= {name.capitalize(): str(chosen[name]) for name in ("device", "precision", "workers") if name in chosen}
    if chosen.get("scales"):
        settings["Diameter used"] = _diameters(chosen, field)
        settings["Model (SHA-256)"] = run["stages"]["segment"]["depends_on"]["model"][:16]
    if unproven := run["stages"].get("track", {}).get("steps_not_proven_optimal"):
        settings["Steps not proven optimal"] = f"{unproven:,}"
    timings = {f"Time to {name}": duration(stage["seconds"]) for name, stage in run["stages"].items()}
    if len(timings) > 1:
        timings["Note"] = "In one run, the two overlap"
    tables = {"Input": movie, "Settings": settings, "Timings": timings, "Versions": run["versions"]}
    return {title: {name: value[:_LONGEST_VALUE] for name, value in rows.items()} for title, rows in tables.items()}


def duration(seconds: float) -> str:
    length, unit = next((n, unit) for n, unit in ((3600, "h"), (60, "min"), (1, "s")) if seconds >= 2 * n or n == 1)
    return f"{seconds / length:.3g} {unit}"


def _given(run: dict[str, Any]) -> dict[str, Any]:
    """The options that differ from their defaults. Those of an earlier segmentation outlast a later `track`."""
    segmented = run["stages"].get("segment", {}).get("depends_on", {})
    kept = {name: segmented.get(name) for name in ("diameter", "seed_threshold", "flips", "median", "background")}
    defaults = {item.name: item.default for item in fields(Settings)}
    return {name: value for name, value in (run["settings"] | kept).items() if value not in (None, defaults.get(name))}


def _as_typed(name: str, value: Any) -> str:
    if name in ("frames", "roi"):
        spans = [value] if name == "frames" else value
        return ",".join(":".join("" if end is None else str(end) for end in span) for span in spans)
    return ",".join(map(str, value)) if isinstance(value, list) else "on" if isinstance(value, bool) else str(value)


def _segmentation(stage: dict[str, Any], field: Field) -> list[str]:
    used = stage["depends_on"]
    filters = [
        used["median"] and f"a median filter {used['median']} pixels wide",
        used["background"] and f"subtraction of background wider than {used['background']:g} {field.unit}",
    ]
    shipped = used["model"] == hashlib.sha256(DEFAULT_MODEL.read_bytes()).hexdigest()
    model = "the model supplied with it" if shipped else "a custom model"
    sentences = [f"Each plane was first cleaned by {' and '.join(filter(None, filters))}."] * any(filters)
    sentences += ["Voxels outside a mask were left out."] * bool(used["mask"])
    if used["method"] != "distance":
        paper = "Arbelle, Cohen and Riklin Raviv" if used["method"] == "recurrent" else _PAPER
        method = f'A custom model of the method "{used["method"]}" ({paper})'
        return [*sentences, f"{method} predicted the maps from which a seeded watershed gave the nuclei."]
    how = "set by hand" if used["diameter"] else "estimated from the images"
    return [
        *sentences,
        f"Images were rescaled for a nuclear diameter of {_diameters(stage['chosen'], field)} ({how}), and a "
        f"convolutional network ({model}{', averaged over four flips' * bool(used['flips'])}) predicted cell and "
        f"neighbour distance maps ({_PAPER}), from which a seeded watershed gave the nuclei"
        + (f" (seed threshold {used['seed_threshold']:g})." if used["seed_threshold"] else "."),
    ]


def _tracking(stage: dict[str, Any], settings: dict[str, Any], field: Field) -> list[str]:
    if stage.get("depends_on", {}).get("preset"):
        return _published_tracking(stage["depends_on"], field)
    limit = f" and at most {settings['max_distance']:g} {field.unit} from it" if settings["max_distance"] else ""
    costs = f"costs from {PurePath(settings['tracker']).name}" if settings["tracker"] else "the learned costs supplied"
    sentences = [
        f"Cells were linked from frame to frame around the position predicted by the local tissue flow{limit}, by a "
        f"minimum-cost assignment with {costs} that allows divisions and gaps of up to {LONGEST_LINK - 1} frames."
    ]
    if settings["hindsight"]:
        mended = sum(stage.get("mended", {}).values())
        repairs = f", and labels that had been split or merged were mended ({mended:,} in all)" * bool(mended)
        sentences.append(f"Detections that later frames did not bear out were rejected{repairs}.")
    corrections = stage.get("corrections", {"kept": 0, "unused": []})
    if used := corrections["kept"] - len(corrections["unused"]):
        sentences.append(f"The lineage was constrained by {counted(used, 'manual correction')}.")
    return sentences


def _published_tracking(used: dict[str, Any], field: Field) -> list[str]:
    cells = "The cells marked in the first frame" if used["marked"] else "Cells"
    unit = field.unit if not field.has_labels else "pixels" if field.flat else "voxels"
    moved = f", which was moved by phase correlation of the {used['movement']}" * bool(used["movement"])
    return [
        f"{cells} were tracked by the published coupled minimum-cost flow ({_PAPER}), which allows divisions and gaps "
        f"of up to {LONGEST_LINK - 1} frames, each within a region of {_product(used['region'][field.flat :][::-1])} "
        f"{unit}{moved}.",
        "Tracks of one frame with neither predecessor nor successor were removed.",
    ]


def _diameters(chosen: dict[str, Any], field: Field) -> str:
    diameters = [scale["diameter"] for scale in chosen["scales"]]
    return f"{' to '.join(dict.fromkeys(f'{d:.3g}' for d in (min(diameters), max(diameters))))} {field.unit}"


def _voxels(field: Field) -> str:
    sizes = field.geometry.voxel_size[field.flat :][::-1]
    return f"; {'pixels' if field.flat else 'voxels'} of {_product(sizes)} µm" * (field.unit == "µm")


def _product(values: Any, form: str = ".4g") -> str:
    return " \N{MULTIPLICATION SIGN} ".join(format(value, form) for value in values)
