"""What gradient descent minimises."""

from collections.abc import Callable

import torch
from jaxtyping import Int
from torch import Tensor

from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.fitting.descent import Loss
from gs_syncnoise.fitting.looks import Targets
from gs_syncnoise.raster.render import Frames
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Maps

_NOISE = 0.02
"""L1 is rounded off below this, so that a view which fits to within the editor's noise stops pushing."""


def misfits(splats: Splats, canvas: Canvas, targets: Targets) -> Int[Tensor, " rows"]:
    """The splats whose pixels are still visibly off. Adam follows the faintest gradient, and would blur the rest."""
    error = (canvas.render(splats).rgb.clamp(max=1) - targets.pictures).abs().mean(1, keepdim=True)
    excess = canvas.lift(targets.weights * (error - 1.5 * _NOISE))[:, 0]
    return (excess > 0).nonzero()[:, 0]


def edit_loss(
    targets: Targets,
    alpha: Maps,
    lpips: Callable[[Tensor, Tensor], Tensor] | None,
    lpips_weight: float,
    generator: torch.Generator,
) -> Loss:
    """L1, and LPIPS on a random patch. Alpha is held too, or splats would fade to make a dark pattern."""
    height, width = alpha.shape[2:]
    side = min(max(height // 4, width // 4, 32), height, width)

    def loss(frames: Frames, index: int) -> Tensor:
        drawn, wanted, weight = frames.rgb.clamp(max=1), targets.pictures[index, None], targets.weights[index, None]
        error = torch.cat([drawn - wanted, frames.alpha - alpha[index]], 1)
        total = (weight * (error.square() + _NOISE**2).sqrt()).mean()
        if lpips and side >= 16:
            top, left = (int(torch.randint(length - side + 1, (), generator=generator)) for length in (height, width))
            patch = (..., slice(top, top + side), slice(left, left + side))
            total = total + lpips_weight * weight[patch].mean() * lpips(drawn[patch], wanted[patch])
        return total

    return loss
