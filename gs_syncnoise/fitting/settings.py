from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, with_config

from gs_syncnoise.support.settings import CHECKED, Count, NotNegative, Share, Steps


@with_config(CHECKED)
@dataclass(frozen=True)
class FitSettings:
    """How edited views are put back into the splats."""

    keep_detail: bool = True
    """Carry over the detail that the editor cannot see, in the edit's colours."""
    solve_steps: Steps = 8
    """Iterations of each colour solve."""
    favour_clear: Annotated[float, Field(ge=0, le=10)] = 3.0
    """How strongly the closest, most face-on view of a spot outweighs the others. 0 weighs all alike."""
    split: Annotated[float, Field(ge=0, le=10)] = 1.0
    """Split splats that are coarser than the edit, adding at most this share to their number."""
    steps: Count = 0
    """Steps of gradient descent on colour, opacity and geometry, before the rounds."""
    lpips_weight: NotNegative = 0.0
    """The weight of LPIPS beside L1 in gradient descent. Above 0, VGG16 is downloaded."""


@with_config(CHECKED)
@dataclass(frozen=True)
class ShapeSettings:
    """Growing a new silhouette, such as a hat, where the edited views agree on one."""

    margin: Share = 0.2
    """How far it may reach from the old surface, as a share of the distance to the cameras. 0 grows nothing."""
    agreement: Share = 0.8
    """The share of the views that see a place which must show something new there."""
