"""From the options of `train` to a model's settings, its schedule and its batches."""

from dataclasses import replace
from pathlib import Path

from bigcell.errors import InputError
from bigcell.methods.method import method_named
from bigcell.models.files import DEFAULT_MODEL, read_settings
from bigcell.models.settings import ModelSettings, UNetLayout
from bigcell.settings import TrainingSettings, flag
from bigcell.training.augment import Batches
from bigcell.training.loop import Schedule
from bigcell.training.samples import Sample

_FINE_TUNING_RATE = 0.25
_FRAMES, _PLANES = 5, 20  # of a recurrent network: in a row, and in a batch
_ONLY_WITH_POINTS = ("sparse", "masks", "diameter", "axes", "channel", "position")


def starting_point(settings: TrainingSettings) -> tuple[Path | None, ModelSettings]:
    """The model to fine-tune, if any, and the new one's settings. Raises for options that do not go together."""
    for option in _ONLY_WITH_POINTS if settings.points is None else ():
        if getattr(settings, option):
            raise InputError(f"{flag(option)} is for training from a movie with --points. Give those, or leave it out.")
    if settings.preset and settings.method not in (None, settings.preset):
        raise InputError(f"--preset paper is a method of its own. Leave out either it or --method {settings.method}.")
    name, start = settings.preset or settings.method, settings.start
    if start == "default" or (start is None and settings.points is not None and name in (None, "distance")):
        start = DEFAULT_MODEL
    model = read_settings(start) if start else new_model(name or "distance", settings.width)
    if name not in (None, model.method):
        raise InputError(f"{start} is a model of the method {model.method}, not {name}. Leave out --from.")
    if settings.width and (start or not isinstance(model.architecture, UNetLayout)):
        raise InputError("--width is for a new network of --preset paper or another --method. Leave it out.")
    return start, model


def new_model(name: str, width: int | None = None) -> ModelSettings:
    method = method_named(name)
    layout = method.architecture
    if width and isinstance(layout, UNetLayout):
        layout = replace(layout, width=width)
    return ModelSettings(name, layout, method.thresholds)


def adapted(model: ModelSettings, diameter: float, frames: int) -> ModelSettings:
    """To data with nuclei of so many pixels. A recurrent network that sees only single images cannot remember."""
    layout = model.architecture
    if not isinstance(layout, UNetLayout):
        return model
    layout = replace(layout, remembers=layout.recurrent and frames > 1)
    model = replace(model, architecture=layout, usual_diameter=diameter, usual_micrometres=None)
    published = method_named(model.method).published
    return replace(model, diameter=diameter, flat_diameter=diameter, z_step=0) if published else model


def recipe(
    model: ModelSettings, training: list[Sample], settings: TrainingSettings, fine_tuning: bool
) -> tuple[Schedule, Batches]:
    method, rate = method_named(model.method), _FINE_TUNING_RATE if fine_tuning else 1.0
    if method.published:
        from bigcell.training.published import PublishedBatches, PublishedSchedule

        published = PublishedSchedule.of(training, settings.steps, rate, settings.seed)
        return published, PublishedBatches.of(method, model.architecture, training)
    schedule = Schedule(settings.steps or (3000 if fine_tuning else 20000), rate, settings.seed)
    batches = Batches(method, model.architecture)
    if not method.finish:
        return schedule, batches
    # Logits have further to go than distances, and the head is Adam's.
    frames = _FRAMES if model.remembers else 1
    return replace(schedule, adam_rate=0.015), replace(batches, size=_PLANES // frames, side=48, frames=frames)
