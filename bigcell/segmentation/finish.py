"""The two stages that give the maps of a method with a `Finish`: the network's outputs, and what becomes of them."""

from typing import TYPE_CHECKING

import numpy as np

from bigcell.blocks.grid import Index, expand, relative
from bigcell.blocks.scratch import Arrays
from bigcell.methods.distance import UNIT, Maps
from bigcell.methods.method import Method
from bigcell.segmentation.job import FrameJob
from bigcell.segmentation.survey import Levels

if TYPE_CHECKING:
    from bigcell.segmentation.memory import Memory


def finished_maps(method: Method, outputs: Maps, z_step: float, seed_threshold: float) -> Maps:
    assert method.finish
    maps = method.finish.maps(np.divide(outputs, UNIT, dtype=np.float32), z_step, seed_threshold)
    return np.rint(maps * UNIT).clip(-32767, 32767).astype(np.int16)


def outputs_block(
    job: FrameJob, levels: Levels, before: "Memory | None", after: "Memory | None", index: Index
) -> Arrays:
    from bigcell.models.devices import use_one_thread
    from bigcell.segmentation.predict import load_predictor
    from bigcell.segmentation.slices import SlicePredictor

    use_one_thread()
    predictor, core, shape = load_predictor(job.model), job.outputs.grid.box(index), job.grid.shape
    assert isinstance(predictor, SlicePredictor)
    window = predictor.window(core, shape)
    scaled = job.grid.resample(job.binned.read(job.grid.binned_box(window)), window, levels)
    outputs, state = predictor.predict(
        scaled, core, shape, before.read(predictor.seen(core, shape)) if before else None
    )
    job.outputs.write(index, outputs)
    if after:
        after.write(index, state)
    return {"device": np.array(predictor.name)}


def finish_block(job: FrameJob, index: Index) -> Arrays:
    method, core = job.model.method, job.maps.grid.box(index)
    assert method.finish
    window = expand(core, method.finish.reach(job.grid.z_step), job.grid.shape)
    maps = finished_maps(method, job.outputs.read(window), job.grid.z_step, job.model.settings.thresholds.seed)
    job.maps.write(index, maps[:, *relative(core, window)])
    return {}
