"""Every setting of an evaluation."""

from typing import Annotated

import pydantic.dataclasses
from pydantic import Field, model_validator

from gs_syncnoise.support.settings import CHECKED, Up

OFF = "off"
_MOST_PIXELS = 2**28


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class ScoreSettings:
    source_caption: str | None = None
    """What the original shows. By default, the captions that the edit was made with."""
    target_caption: str | None = None
    """What the edited scene should show."""
    views: Annotated[int, Field(ge=1, le=1000)] = 60
    """How many views to score. Of more cameras or pictures, an even spread is taken."""
    size: Annotated[int, Field(ge=32, le=2048)] = 512
    """The longer side of a view in pixels. Pictures are never enlarged."""
    between: bool = False
    """Score views between the --cameras instead of at them. Those are the same for every edit, and new to all."""
    up: Up | None = None
    """The scene's up direction. With it, the views are a turntable even if cameras lie beside the scene."""
    clip_model: str = "timm/vit_large_patch14_clip_224.openai"
    """An open_clip model, on the hub or in a folder, or "off". The default is OpenAI's ViT-L/14."""
    iqa_model: str = "timm/resnet50_clip.openai"
    """The CLIP ResNet that CLIP-IQA is computed with, or "off"."""

    @model_validator(mode="after")
    def _consistent(self) -> "ScoreSettings":
        if self.source_caption is not None and self.target_caption is None:
            raise ValueError("--source-caption needs a --target-caption")
        if any(caption is not None and not caption.strip() for caption in (self.source_caption, self.target_caption)):
            raise ValueError('a caption is empty. Describe the scene, as in "a photo of a stone bear"')
        if self.views * self.size**2 > _MOST_PIXELS:
            raise ValueError(f"at --size {self.size}, --views can be {_MOST_PIXELS // self.size**2} at most")
        return self
