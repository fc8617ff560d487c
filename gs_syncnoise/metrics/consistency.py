"""How well views agree with each other."""

import torch

from gs_syncnoise.support.pictures import Pictures
from gs_syncnoise.views.matches import Surfaces


def disagreement(pictures: Pictures, surfaces: Surfaces, neighbours: int = 2) -> float | None:
    """The mean absolute difference, in 0 to 255, of matched pixels between each view and those that overlap it most.

    None if no pixels match.
    """
    total = count = 0.0
    for partner in surfaces.overlap().fill_diagonal_(-1).topk(min(neighbours, len(pictures) - 1)).indices.T:
        matches = surfaces.pixel_matches(partner[:, None])
        total += float(torch.sum((matches.from_others(pictures) - pictures).abs() * matches.matched))
        count += 3 * float(matches.matched.sum())
    return 255 * total / count if count else None
