"""From masks in a few views to one weight per splat."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.neighbours import completed

Mask = Float[Tensor, "1 h w"]
_SEEN = 0.3
"""Pixels that a splat must account for to need no help from its neighbours."""
_SPILL = 3
"""Splats spill over an outline, so this many pixels just outside a mask have no vote."""
_BEHIND = 1.1
"""A splat this far behind the surface only shines through it, and the mask is not about it."""
_AGREES = 0.5
_STRAY = 0.1
"""A splat with less than this share of itself on one side is wholly on the other."""


def vote(
    splats: Splats, views: Sequence[Footprints], masks: Sequence[Mask], trust: Sequence[float] | None = None
) -> tuple[Float[Tensor, " n"], list[int]]:
    """The share of each splat's blending weight that lies inside the masks, and the views that were outvoted.

    Views are dropped one at a time, the worst first, while one disagrees with what the others say and they are most.
    A view of less `trust` decides only what the others do not see.
    """
    ballots = [
        worth * _ballot(view, mask) for view, mask, worth in zip(views, masks, trust or [1.0] * len(views), strict=True)
    ]

    def tally(voters: list[int]) -> Float[Tensor, "n 2"]:
        sums = splats.means.new_zeros(len(splats), 2)
        for index in voters:
            sums.index_add_(0, views[index].rows, ballots[index])
        return sums

    def agreement(index: int, voters: list[int]) -> float:
        """The IoU of a view's vote with that of the others, over the splats that both see."""
        mine, theirs = ballots[index], tally([voter for voter in voters if voter != index])[views[index].rows]
        shared = mine[:, 1].minimum(theirs[:, 1])
        own, others = (2 * sums[:, 0] > sums[:, 1] for sums in (mine, theirs))
        return float((shared[own & others].sum() + 1) / (shared[own | others].sum() + 1))

    voters = list(range(len(views)))
    while len(voters) > max(2, len(views) // 2 + 1):
        score, worst = min((agreement(index, voters), index) for index in voters)
        if score >= _AGREES:
            break
        voters.remove(worst)
    inside, total = tally(voters).split(1, 1)
    share = completed(splats.means, inside, total, _SEEN)[:, 0]
    share = share.where((share - 0.5).abs() < 0.5 - _STRAY, share.round())
    return share, [index for index in range(len(views)) if index not in voters]


def _ballot(view: Footprints, mask: Mask) -> Float[Tensor, "seen 2"]:
    """Each splat's votes for the object, and all its votes."""
    counted = mask + 1 - torch.nn.functional.max_pool2d(mask, 2 * _SPILL + 1, 1, _SPILL)
    depth, alpha = view.blend(torch.stack([view.depths, torch.ones_like(view.depths)], 1))
    votes, depths = view.lift(torch.cat([mask, counted, counted * depth / alpha.clamp(min=1e-9)])).split([2, 1], 1)
    shines_through = view.depths[:, None] * votes[:, 1:] > _BEHIND * depths
    # A close view sees a splat better, but may not shout down all the others.
    return votes.masked_fill(shines_through, 0) / votes[:, 1:].clamp(min=1) ** 0.75


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of boolean masks, over their last two axes."""
    return (first & second).sum((-2, -1)) / (first | second).sum((-2, -1)).clamp(min=1)
