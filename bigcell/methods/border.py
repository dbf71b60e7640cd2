"""Background, cell, and the pixels where two cells touch. Equations s3 and s4 are those of the boundary method."""

from dataclasses import replace

from bigcell.methods import boundary
from bigcell.methods.common import Flags, near_another, one_hot
from bigcell.methods.method import Floats, Labels


def borders(labels: Labels) -> Flags:
    return near_another(labels) & (labels > 0)


def targets(labels: Labels, z_step: float) -> Floats:
    return one_hot(labels > 0, borders(labels))


METHOD = replace(boundary.METHOD, targets=targets)
