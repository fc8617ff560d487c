"""How much of an edit's pattern, and of the scan's own detail, is in the splats."""

import torch
from torch import Tensor

from gs_syncnoise.metrics.fidelity import ssim
from gs_syncnoise.support.pictures import Pictures, blur, luminance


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
