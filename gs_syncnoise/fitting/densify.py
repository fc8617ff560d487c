"""Growth and pruning during training. The same on every device, as it needs only the renderer's `lift`."""

import math
from collections.abc import Iterable
from dataclasses import replace

import torch
from jaxtyping import Int
from torch import Tensor

from gs_syncnoise.fitting.losses import photo_errors
from gs_syncnoise.fitting.splitting import split
from gs_syncnoise.raster.render import draw, project
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats

_FADE = 0.005
"""Opacity taken from every splat each time. One that the photos do not call back dies, which clears floaters."""
_DEAD = 0.01
_MOST = 0.25
"""The largest share of the splats that is split at one time."""


def densify(splats: Splats, views: Iterable[tuple[Cameras, Tensor]], wanted: int) -> tuple[Splats, Int[Tensor, " n"]]:
    """Drop faint splats, and split those that answer for the most error, up to `wanted`. Also gives their old rows."""
    blame, colours = torch.zeros_like(splats.logit_opacities), splats.colours
    for camera, photo in views:
        view = project(splats, camera)
        errors = photo_errors(draw(view, colours[view.rows] + view.sheen(splats)), photo, 0.5)[1]
        blame.index_add_(0, view.rows, view.lift(errors.mean(0, keepdim=True))[:, 0])

    opacities = splats.opacities - _FADE
    alive = ((opacities >= opacities.nan_to_num().max().clamp(max=_DEAD)) & splats.drawable()).nonzero()[:, 0]
    faded = replace(splats, logit_opacities=opacities.logit(1e-4))[alive]
    count = min(max(wanted - len(alive), 0) // 2, math.ceil(_MOST * len(alive)))
    rows = blame[alive].topk(count).indices
    return split(faded, rows), torch.cat([alive, alive[rows], alive[rows]])
