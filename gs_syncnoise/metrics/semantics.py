"""The CLIP measures, from the unit-length features of views in their order. None where one is not defined."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

Features = Float[Tensor, "views width"]
Caption = Float[Tensor, " width"]
_STILL = 1e-4
"""A shorter change is rounding, and has no direction."""


def clip_score(edited: Features, target: Caption) -> float | None:
    """How well the edited views fit the target caption."""
    return _mean_cosine(edited, target)


def text_direction(original: Features, edited: Features, source: Caption, target: Caption) -> float | None:
    """Whether each view changed as the caption did."""
    return _mean_cosine(edited - original, target - source)


def temporal_edit(original: Features, edited: Features) -> float | None:
    """Whether the edit changed each view as it changed the next."""
    change = edited - original
    return _mean_cosine(change[:-1], change[1:])


def temporal_motion(original: Features, edited: Features) -> float | None:
    """Whether the step from each view to the next is the same after the edit as before."""
    return _mean_cosine(original.diff(dim=0), edited.diff(dim=0))


def _mean_cosine(first: Tensor, second: Tensor) -> float | None:
    defined = (first.norm(dim=-1) > _STILL) & (second.norm(dim=-1) > _STILL)
    return float(F.cosine_similarity(first, second, dim=-1)[defined].mean()) if defined.any() else None
