"""Background, cell, and the ring of pixels around each cell (Scherr and others, supplement S2)."""

from bigcell.methods.common import class_loss, compared_method, masked_maps, near_another, one_hot
from bigcell.methods.method import Finish, Floats, Labels
from bigcell.models.settings import UNetLayout


def targets(labels: Labels, z_step: float) -> Floats:
    return one_hot(labels > 0, near_another(labels))


def maps(outputs: Floats, z_step: float, seed: float) -> Floats:
    """Equations s1 and s2."""
    _, cell, boundary = outputs
    return masked_maps(outputs.argmax(axis=0) == 1, cell * (1 - boundary))


METHOD = compared_method(UNetLayout(heads=(3,)), targets, class_loss, Finish(lambda logits: logits.softmax(1), maps))
