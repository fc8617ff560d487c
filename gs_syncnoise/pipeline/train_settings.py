"""Every setting of a training run."""

from typing import Annotated

import pydantic.dataclasses
from pydantic import AfterValidator, Field

from gs_syncnoise.support.settings import CHECKED, NotNegative, Pixels


def _leaves_some(every: int) -> int:
    if every == 1:
        raise ValueError("that would hold out every photo; give 0 to hold out none")
    return every


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class TrainSettings:
    steps: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """By default 100 for each photo, from 2,000 to 30,000."""
    size: Pixels = 1600
    """The longer side of a view in pixels. Photos are never enlarged."""
    max_splats: Annotated[int, Field(ge=100, le=50_000_000)] | None = None
    """By default it follows the size and number of the photos, up to 2 million."""
    depth_weight: NotNegative = 1.0
    """The weight of the loss between rendered depth and the SfM points. 0 turns it off."""
    hold_out: Annotated[int, Field(ge=0), AfterValidator(_leaves_some)] = 8
    """Every Nth photo by name is kept out of training, to score the scene by. 0 trains on all."""
    degree: Annotated[int, Field(ge=0, le=3)] = 3
    """Of the spherical harmonics, which hold view-dependent colour."""
    seed: int = 0
    lpips: bool = True
    """Score the held-out photos with LPIPS too, which downloads VGG16."""
