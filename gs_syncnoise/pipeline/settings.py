"""Every setting of an edit. The defaults are the `default` preset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pydantic.dataclasses
from pydantic import Field, model_validator, with_config

from gs_syncnoise.diffusion.settings import AlignSettings
from gs_syncnoise.fitting.settings import FitSettings, ShapeSettings
from gs_syncnoise.models.phrases import DEFAULT_EDITOR
from gs_syncnoise.selection.settings import Box, Click, Description, LocalSettings
from gs_syncnoise.support.settings import CHECKED, Count, NotNegative, Share, Steps, Timestep, Up
from gs_syncnoise.views.settings import MatchSettings

Condition = Literal["original", "current"]
Views = Annotated[int, Field(ge=1, le=1000)]
SELECTING = ("select", "clicks", "box", "masks", "selection")
"""The settings that make a selection."""


@with_config(CHECKED)
@dataclass(frozen=True)
class TogetherSettings:
    """Stage 1: all views are denoised together from pure noise."""

    enabled: bool = True
    steps: Steps = 12
    """DDIM steps."""
    leads: Count = 8
    """The first views, which heed only each other. The preview preset edits just these. 0: all heed all."""


@with_config(CHECKED)
@dataclass(frozen=True)
class AnchorSettings:
    """Stage 2: a few views decide the fine pattern for the rest."""

    mode: Literal["splats", "warp", "off"] = "splats"
    """splats: anchors are edited in turn and painted onto the splats. warp: the paper's Eq. 7 and 8."""
    count: Views = 12
    """splats: how many anchors."""
    steps: Steps = 20
    """DDIM steps of a whole schedule, of which those below `start` are run."""
    start: Timestep = 800
    """The noise level, of 1000, to begin from. warp: 0 pastes without refining."""
    hold_until: Timestep = 150
    """splats: down to this noise level, what earlier anchors painted is held."""
    condition: Condition = "original"
    """splats: the render that the editor is shown."""
    group: Views = 10
    """warp: one anchor is chosen from this many adjacent views."""
    overlap: Share = 0.8
    """warp: an anchor is pasted into the views that it overlaps this much, relative to its nearest."""
    clip_model: str = "timm/ViT-B-16-SigLIP"
    """The open_clip model on the hub that ranks anchors, under warp or when captions are given."""


@with_config(CHECKED)
@dataclass(frozen=True)
class RoundSettings:
    """Stage 3: render, edit again from partial noise, and refit."""

    count: Annotated[int, Field(ge=0, le=100)] = 1
    steps: Steps = 20
    """DDIM steps of a whole schedule, of which those below `start` are run."""
    start: Timestep = 200
    """The noise level, of 1000, to begin from."""
    condition: Condition = "original"
    """The render that the editor is shown."""
    align_features: bool = True
    """Off, only the noise is aligned."""
    fit_steps: Count = 200
    """Steps of gradient descent after each round."""


@pydantic.dataclasses.dataclass(frozen=True, config=CHECKED)
class EditSettings:
    model: str = DEFAULT_EDITOR
    """A name on the Hugging Face hub, a folder, or "pocket" for the small built-in editor."""
    seed: int = 0
    """Another seed gives another edit."""
    select: Description | None = None
    """Edit only this object: "the bear"."""
    box: Box | None = None
    """Edit only the splats whose centres lie between two corners: X0 Y0 Z0 X1 Y1 Z1."""
    masks: Path | None = None
    """Edit only what is white in this folder's pictures, which are named like the views."""
    selection: Path | None = None
    """Edit only a selection that was saved."""
    invert: bool = False
    """Edit everything but the selection."""
    strength: Share = 1.0
    """From 0, the original bit for bit, to 1, the full edit."""
    text_guidance: NotNegative = 7.5
    """Raise it for a bolder edit."""
    image_guidance: NotNegative = 1.5
    """Raise it to stay closer to the original."""
    views: Views = 24
    """How many views to edit."""
    size: Annotated[int, Field(ge=32, le=2048)] | None = None
    """The longer side of a view in pixels. By default, the size that the editor was trained at."""
    up: Up | None = None
    """The scene's up direction, for placing cameras. By default it is found."""
    source_caption: str | None = None
    """What the scene shows. With --target-caption, CLIP picks the anchors."""
    target_caption: str | None = None
    """What the edited scene should show."""
    clicks: Annotated[tuple[Click, ...], Field(max_length=100)] = ()
    """Edit only the objects on these lines of sight, as the viewer gives them: X Y Z of an eye, then of a target."""
    soft_mask: bool = False
    """With no selection, fade the text guidance away from the splats, into empty space (Eq. 6)."""
    local: LocalSettings = LocalSettings()
    together: TogetherSettings = TogetherSettings()
    align: AlignSettings = AlignSettings()
    matches: MatchSettings = MatchSettings()
    shape: ShapeSettings = ShapeSettings()
    anchors: AnchorSettings = AnchorSettings()
    fit: FitSettings = FitSettings()
    rounds: RoundSettings = RoundSettings()

    @property
    def selects(self) -> bool:
        return any(getattr(self, name) for name in SELECTING)

    @model_validator(mode="after")
    def _consistent(self) -> "EditSettings":
        if (self.source_caption is None) != (self.target_caption is None):
            raise ValueError("give both --source-caption and --target-caption, or neither")
        if not self.together.enabled and self.anchors.mode != "splats":
            raise ValueError('without together.enabled, anchors.mode must be "splats", or no view is edited')
        return self
