from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, with_config

from gs_syncnoise.support.settings import CHECKED

Layers = tuple[Annotated[int, Field(ge=0)], ...]


@with_config(CHECKED)
@dataclass(frozen=True)
class AlignSettings:
    """What the views share while they are denoised together."""

    noise: Literal["white", "unit", "printed", "off"] = "white"
    """The starting noise (Eq. 3). printed: the paper's sum, which shrinks it. unit: that sum at unit variance.
    white: also uncorrelated within each view."""
    features: Literal["decoder", "skip", "latents", "off"] = "decoder"
    """What is averaged along the matches at every step (Eq. 5)."""
    layers: Layers = (5, 8)
    """The decoder layers, from 0 to 11, whose outputs or skip connections are averaged."""
