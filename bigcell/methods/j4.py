"""Background, cell, touching and gap, with J regularisation (Peña and others, 2020, as Scherr and others use it)."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from bigcell.methods.common import compared_method, cross_entropy, masked_maps, near_another, one_hot
from bigcell.methods.method import Finish, Floats, Labels
from bigcell.models.settings import UNetLayout

if TYPE_CHECKING:
    from torch import Tensor

_TOUCHING = (1, 5, 5)
_DISC = np.hypot(*np.ogrid[-4:5, -4:5])[None] <= 4
_J_WEIGHT = 0.003


def targets(labels: Labels, z_step: float) -> Floats:
    """A gap is the background that a closing fills."""
    cells = labels > 0
    gaps = ndimage.binary_closing(cells, _DISC) & ~cells
    return one_hot(cells, cells & near_another(labels, _TOUCHING), gaps)


def j_regularisation(chances: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    """-log((a_i + b_ik) / 2), summed over the ordered pairs of classes in an image, and averaged over the images.

    a_i is the mean chance of class i over its own pixels, and 1 - b_ik the same over those of class k.
    """
    chances, wanted = chances.flatten(2), (wanted * known).flatten(2)
    pixels = wanted.sum(2)
    means = chances @ wanted.transpose(1, 2) / pixels[:, None].clamp(min=1)
    terms = -((means.diagonal(dim1=1, dim2=2)[..., None] + 1 - means) / 2).clamp(min=1e-6).log()
    terms = terms * (pixels[:, None] * pixels[..., None] > 0)
    return (terms.triu(1) + terms.tril(-1)).sum() / len(terms)


def loss(logits: "Tensor", wanted: "Tensor", known: "Tensor") -> "Tensor":
    return cross_entropy(logits, wanted, known) + _J_WEIGHT * j_regularisation(logits.softmax(1), wanted, known)


def maps(outputs: Floats, z_step: float, seed: float) -> Floats:
    """Equations s7 and s8."""
    _, cell, touching, gap = outputs
    return masked_maps(np.isin(outputs.argmax(axis=0), (1, 2)), cell * (1 - touching) * (1 - gap))


METHOD = compared_method(UNetLayout(heads=(4,)), targets, loss, Finish(lambda logits: logits.softmax(1), maps))
