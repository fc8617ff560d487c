"""Splats that lie across a selection's outline. Edited whole they leave a halo, and left whole they leave a rim."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.fitting.canvas import FAINT, Canvas
from gs_syncnoise.fitting.splitting import split
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import blur

_PASSES = 6
_SLACK = 1
"""Pixels either side of the outline that count for neither."""
_TRIFLE = 0.05
"""Pixels a view, on the wrong side, that are not worth a split."""


def either_side(mask: Bool[Tensor, "views 1 h w"], slack: int) -> Float[Tensor, "views 2 h w"]:
    """The pixels more than `slack` inside the mask, and those as far outside."""
    sides = torch.cat([~mask, mask], 1).float()
    return 1 - F.max_pool2d(sides, 2 * slack + 1, 1, slack)


def outline(canvas: Canvas, chosen: Bool[Tensor, " n"]) -> Bool[Tensor, "views 1 h w"]:
    """Where the chosen splats make up most of what is seen."""
    share, alpha = blur(canvas.blend(torch.stack([chosen, torch.ones_like(chosen)], 1).float()), 0.7).split(1, 1)
    return (2 * share > alpha) & (alpha > 0.25)


def cut_along(splats: Splats, weights: Float[Tensor, " n"], cameras: Cameras) -> tuple[Splats, Bool[Tensor, " n"]]:
    """Split the splats that show on both sides until each piece keeps to one. Gives the scene and its selected rows.

    A splat of weight 0 is never touched. Weights that are all 0 or 1, as a box gives, are taken as they are.
    """
    chosen, loose = weights > 0.5, weights > 0
    if not (loose & (weights < 1)).any():
        return splats, chosen
    sides = either_side(outline(Canvas(splats, cameras), chosen), _SLACK)
    room = int(loose.sum()) + 5000
    for passes_left in range(_PASSES, -1, -1):
        inside, outside = Canvas(splats, cameras).lift(sides).T
        # Hidden splats keep the side that they were given.
        chosen = torch.where(loose & ((inside - outside).abs() > 5 * FAINT), inside > outside, chosen)
        astray = torch.where(chosen, outside, inside) * loose
        count = min(int((astray > _TRIFLE * len(cameras)).sum()), room // 2 // max(passes_left, 1))
        if not (passes_left and count):
            break
        rows = astray.topk(count).indices.sort().values
        splats, room = split(splats, rows), room - 2 * count
        chosen, loose = (torch.cat([flags, flags[rows], flags[rows]]) for flags in (chosen, loose))
    return splats, chosen
