"""What gradient descent minimises."""

from collections.abc import Callable
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from gs_syncnoise.cuda_ext import photo_error
from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.fitting.descent import Loss
from gs_syncnoise.fitting.looks import Targets
from gs_syncnoise.raster.render import Frames
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Maps
from gs_syncnoise.views.keypoints import Keypoints

_NOISE = 0.02
"""L1 is rounded off below this, so that a view which fits to within the editor's noise stops pushing."""
_SSIM_WEIGHT = 0.2
_FAR_OFF = 0.001


def misfits(splats: Splats, canvas: Canvas, targets: Targets, free: Bool[Tensor, " n"]) -> Int[Tensor, " rows"]:
    """The free splats whose pixels are visibly off. Adam follows the faintest gradient, and would blur the rest."""
    error = (canvas.render(splats).rgb.clamp(max=1) - targets.pictures).abs().mean(1, keepdim=True)
    excess = canvas.lift(targets.weights * (error - 1.5 * _NOISE))[:, 0]
    return (free & (excess > 0)).nonzero()[:, 0]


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


def photo_loss(frames: Frames, photo: Float[Tensor, "channels h w"], backdrop: float) -> Tensor:
    """3DGS's L1 and SSIM. A photo with alpha is compared over a backdrop, which should change from step to step."""
    drawn, errors, gradient = photo_errors(frames, photo, backdrop)
    return _Known.apply(drawn, errors, gradient)


def photo_errors(frames: Frames, photo: Float[Tensor, "channels h w"], backdrop: float) -> tuple[Tensor, ...]:
    """The picture that is compared, the error in each of its values, and the gradient of their sum."""
    drawn = frames.rgb[0]
    if len(photo) == 4:
        drawn, photo = drawn + (1 - frames.alpha[0]) * backdrop, photo[:3] + (1 - photo[3:]) * backdrop
    return drawn, *photo_error(drawn.detach(), photo, _SSIM_WEIGHT)


class _Known(torch.autograd.Function):
    """The mean of errors whose gradient is known already."""

    @staticmethod
    def forward(ctx: Any, _: Tensor, errors: Tensor, gradient: Tensor) -> Tensor:
        ctx.gradient = gradient
        return errors.mean()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient * (grad / ctx.gradient.numel()), None, None


def depth_loss(frames: Frames, seen: Keypoints) -> Tensor:
    """The weighted, relative error of depth at the keypoints. It flattens far off, where a point may be hidden."""
    weighted, alpha = seen.read(torch.cat([frames.depth * frames.alpha, frames.alpha], 1))
    error = (weighted / (alpha.clamp(min=0.05) * seen.depths) - 1).abs()
    return _FAR_OFF * (error / _FAR_OFF).log1p() @ seen.weights
