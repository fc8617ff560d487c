from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field, with_config

from gs_syncnoise.support.settings import CHECKED


def _has_words(text: str) -> str:
    if not text.strip():
        raise ValueError('name an object, as in "the bear"')
    return " ".join(text.split())


def _has_length(line: tuple[float, ...]) -> tuple[float, ...]:
    if line[:3] == line[3:]:
        raise ValueError("the eye and the target of a click must differ")
    return line


Description = Annotated[str, AfterValidator(_has_words)]
Box = tuple[float, float, float, float, float, float]
Click = Annotated[Box, AfterValidator(_has_length)]


@with_config(CHECKED)
@dataclass(frozen=True)
class LocalSettings:
    """How a selection is found and used."""

    freeze: bool = True
    """Keep all splats outside the selection bit for bit. Off, only the soft mask holds the edit in, as in the paper."""
    soft_mask: bool = True
    """Fade the text guidance away from the selection (Eq. 6)."""
    frame: bool = True
    """Aim and zoom the views at the selection."""
    search_views: Annotated[int, Field(ge=1, le=100)] = 4
    """How many views --select looks for its object in."""
    least_match: float = -6.0
    """--select stops unless a region scores this much against its text. Lower it to accept a weaker match."""
    sam_model: str = "facebook/sam-vit-base"
    """The model on the hub that proposes regions for --select."""
    siglip_model: str = "timm/ViT-B-16-SigLIP"
    """The open_clip model on the hub that scores them."""
