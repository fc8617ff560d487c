"""Whether an edit stayed inside its selection."""

from jaxtyping import Bool
from torch import Tensor

from gs_syncnoise.selection.edges import either_side
from gs_syncnoise.support.pictures import Pictures

_MARGIN = 1 / 128
"""Of a view's longer side. Nearer to the outline than this, a pixel mixes both sides."""


def change_outside(original: Pictures, edited: Pictures, masks: Bool[Tensor, "views 1 h w"]) -> float | None:
    """The mean absolute difference, in 0 to 255, over the pixels clear of the selection. None if there are none."""
    total = count = 0.0
    for before, after, mask in zip(original, edited, masks, strict=True):
        outside = either_side(mask[None], max(round(_MARGIN * max(mask.shape)), 1))[0, 1]
        total += float(((after - before).abs().mean(0) * outside).sum())
        count += float(outside.sum())
    return 255 * total / count if count else None
