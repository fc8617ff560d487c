"""How much of an edit's pattern, and of the scan's own detail, is in the splats."""

import torch
from jaxtyping import Bool
from torch import Tensor

from gs_syncnoise.metrics.fidelity import ssim
from gs_syncnoise.support.pictures import Pictures, blur, luminance

_STRONG = 0.2
"""Contrast is cut off here, or outlines would count for more than all the texture."""


def pattern_strength(edited: Pictures, original: Pictures) -> tuple[float, float]:
    """The RMS of what the edit added, in the band from 1.5 to 12 px and in the band finer than that.

    What a linear map of the original's colours explains is left out, so a mere tint scores near 0.
    """

    def bands(pictures: Pictures) -> tuple[Tensor, Tensor]:
        smooth = blur(pictures, 1.5)
        return smooth - blur(pictures, 12), pictures - smooth

    def added(after: Tensor, before: Tensor) -> float:
        y, x = (band.permute(0, 2, 3, 1).reshape(-1, 3).double().cpu() for band in (after, before))
        return float((y - x @ torch.linalg.lstsq(x, y, driver="gelsd").solution).square().mean().sqrt())

    pattern, fine = map(added, bands(edited), bands(original))
    return pattern, fine


def pattern_kept(rendered: Pictures, edited_in_2d: Pictures, original: Pictures) -> tuple[float, float]:
    """Pattern kept, and grain, of an edited scene against plain 2D edits of the same views. The ideal is 1 for both."""
    (pattern, fine), (pattern_2d, fine_2d) = (pattern_strength(views, original) for views in (rendered, edited_in_2d))
    return pattern / pattern_2d, fine / fine_2d / (pattern / pattern_2d)


def luminance_ssim(first: Pictures, second: Pictures) -> float:
    return sum(
        float(ssim(*(luminance(view[None]) for view in pair))) for pair in zip(first, second, strict=True)
    ) / len(first)


def detail_kept(original: Pictures, edited: Pictures, masks: Bool[Tensor, "views 1 h w"] | None) -> float | None:
    """How much of the original's fine contrast is still there: 1 for all, 0 for none. None if it had none.

    It is the slope of the edit's contrast against the original's. So a blur lowers it, while a change of brightness
    or a new pattern laid on top hardly does.
    """

    def contrast(picture: Tensor) -> Tensor:
        smooth = blur(grey := luminance(picture[None]), 1.5)
        return ((grey - smooth) / (smooth + 0.02)).clamp(-_STRONG, _STRONG)

    shared = total = 0.0
    for view, (before, after) in enumerate(zip(original, edited, strict=True)):
        old = contrast(before) * (1 if masks is None else masks[view])
        shared += float((old * contrast(after)).sum())
        total += float(old.square().sum())
    return shared / total if total > 1e-10 * original.numel() else None
