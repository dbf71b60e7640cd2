"""The first half of a job: checks what was asked for, then brings a folder's labels up to date."""

import hashlib
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigcell.blocks.workers import Workers
from bigcell.errors import BigcellWarning, InputError
from bigcell.movie.movie import Movie
from bigcell.pipeline.imported import check_labels, import_labels
from bigcell.pipeline.ledger import Ledger, check_apart, describe_input
from bigcell.pipeline.segmenting import Segmentation, block_voxels
from bigcell.progress import say
from bigcell.segmentation.diameter import Sizes, calibration_doubts, check_diameter
from bigcell.segmentation.job import Model
from bigcell.segmentation.source import Source, within
from bigcell.settings import Settings
from bigcell.store.folder import Folder, remove
from bigcell.store.labels import LabelStore
from bigcell.version import __version__

STAGE = "segment"


@dataclass(frozen=True)
class Plan:
    """Making one raises whatever is wrong with the request, and writes nothing."""

    source: Source
    frames: range
    model: Model | None  # None if the movie holds labels already
    settings: Settings

    @classmethod
    def of(cls, movie: Movie, settings: Settings, labelled: bool = False) -> "Plan":
        chosen = within(settings.frames or (None, None), movie.shape[0], "--frames", "T")
        frames = range(chosen.start, chosen.stop)
        if settings.diameter:
            check_diameter(settings.diameter, movie.voxel_size[2], movie.unit)
        if settings.device.startswith("cuda") and not settings.scheduler:
            from bigcell.models.devices import choose_device

            choose_device(settings.device)
        if settings.scratch and not _can_write(settings.scratch):
            raise InputError(f"--scratch {settings.scratch} cannot be written to. Give another folder.")
        if labelled:
            check_labels(movie, frames[0])
        return cls(Source.of(movie, settings), frames, None if labelled else Model.of(settings), settings)

    def depends_on(self, described: dict[str, Any]) -> dict[str, Any]:
        source = self.source
        return {
            "version": __version__,
            "input": {key: value for key, value in described.items() if key != "name"},
            "frames": [self.frames.start, self.frames.stop],
            "roi": [[part.start, part.stop] for part in source.roi],
            "mask": source.mask and source.mask.fingerprint(),
            "model": self.model and self.model.digest,
            **{
                name: getattr(self.settings, name)
                for name in ("diameter", "seed_threshold", "flips", "median", "background")
            },
        }


def check_destination(plan: Plan, folder: Folder) -> dict[str, Any]:
    """Returns the input's description for run.json."""
    for movie in filter(None, (plan.source.movie, plan.source.mask)):
        check_apart(folder, movie)
    folder.check_usable()
    described = describe_input(plan.source.movie)
    Ledger(folder, plan.settings).check_same_source(described)
    return described


def update_labels(plan: Plan, described: dict[str, Any], ledger: Ledger, workers: Workers, progress: bool) -> None:
    folder, movie, settings = ledger.folder, plan.source.movie, plan.settings
    depends_on = plan.depends_on(described)
    if not (ledger.matches(STAGE, depends_on) and folder.labels_path.exists()):
        if ledger.run["stages"]:
            say("The input or the settings have changed, so the labels are made again.", progress)
        remove(
            _scratch(folder, ledger.run.get("settings", {}).get("scratch")),
            _scratch(folder, settings.scratch),
        )
        ledger.start_over(described, plan.frames)
        LabelStore.create(folder.labels_path, movie.shape, movie.voxel_size, movie.calibrated)
    elif ledger.is_done(STAGE, depends_on) and all(map(folder.records.has, plan.frames)):
        say("The labels are up to date.", progress)
        ledger.save(input=described)
        return

    store, scratch = LabelStore.open(folder.labels_path), _scratch(folder, settings.scratch)
    with ledger.stage(STAGE, depends_on) as record:
        if plan.model is None:
            import_labels(movie, plan.frames, store, folder.records, scratch, block_voxels(settings), workers, progress)
        else:
            with one_thread_per_block():
                Segmentation(
                    plan.source,
                    plan.frames,
                    plan.model,
                    settings,
                    store,
                    folder.records,
                    scratch,
                    workers,
                    progress,
                ).run()
            facts = {t: folder.records.facts(t) for t in plan.frames}
            record["chosen"] = _chosen(plan, facts, workers)
            sizes = [Sizes(**frame["sizes"]) for frame in facts.values()]
            ledger.run["warnings"] = calibration_doubts(sizes, settings.diameter, movie.voxel_size[0], movie.unit)
        remove(scratch)
    for doubt in ledger.run["warnings"]:
        warnings.warn(doubt, BigcellWarning, stacklevel=4)


def copy_labels(source: Folder, ledger: Ledger) -> None:
    """From a finished result, so that it can be tracked anew and stay as it is."""
    run = Ledger(source, Settings()).run
    if ledger.run["stages"].get(STAGE) != run["stages"][STAGE]:
        ledger.start_over(run["input"], range(*run["frames"]))
        shutil.copytree(source.labels_path, ledger.folder.labels_path)
        shutil.copytree(source.state_path, ledger.folder.state_path)
        ledger.save(stages={STAGE: run["stages"][STAGE]}, warnings=run["warnings"])


def _can_write(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return existing.is_dir() and os.access(existing, os.W_OK)


def _scratch(folder: Folder, root: Path | str | None) -> Path:
    if root is None:
        return folder.state_path / "scratch"
    return Path(root, f"bigcell-{hashlib.sha256(os.fsencode(folder.path)).hexdigest()[:16]}")


@contextmanager
def one_thread_per_block() -> Iterator[None]:
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _chosen(plan: Plan, facts_by_frame: dict[int, dict[str, Any]], workers: Workers) -> dict[str, Any]:
    """What was settled without being asked for. A scale holds from its frame until the next one listed."""
    from bigcell.models.devices import choose_device, fastest_precision

    scales: list[dict[str, Any]] = []
    for t, facts in facts_by_frame.items():
        if not scales or scales[-1]["diameter"] != facts["diameter"]:
            scales.append({"from_frame": t, "diameter": facts["diameter"], "model_step": facts["model_step"]})
    chosen: dict[str, Any] = {"scales": scales, "workers": workers.count}
    if not workers.remote:
        device = choose_device(plan.settings.device)
        chosen |= {"device": str(device), "precision": fastest_precision(device)}
    return chosen
