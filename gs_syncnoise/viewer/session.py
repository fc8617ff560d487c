"""What the user has done in the viewer: a stack of edits and a selection. Nothing here knows of the page.

A step that fails or is cancelled changes nothing.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Bool
from torch import Tensor

from gs_syncnoise import edit_scene
from gs_syncnoise.models.editor import Editor
from gs_syncnoise.pipeline.planning import plan_edit
from gs_syncnoise.pipeline.presets import previewed
from gs_syncnoise.pipeline.result import Blend
from gs_syncnoise.pipeline.selecting import Weights, in_box
from gs_syncnoise.pipeline.settings import SELECTING, EditSettings
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.settings import Click
from gs_syncnoise.support.progress import Progress

_NOTHING: dict[str, Any] = {name: getattr(EditSettings(), name) for name in (*SELECTING, "invert")}


@dataclass(frozen=True, eq=False)
class Choice:
    """A selection, as the settings that make it and as weights."""

    settings: dict[str, Any] = field(default_factory=dict)
    """Empty if it is the selection of the edit before."""
    weights: Weights | None = None
    """Before any inverting."""
    invert: bool = False
    strength: float | None = None
    """That of the edit on which it was made."""

    @property
    def is_inherited(self) -> bool:
        return self.weights is not None and not self.settings


@dataclass(frozen=True, eq=False)
class Layer:
    prompt: str
    settings: EditSettings
    """As `edit` would need them, unless the selection is inherited."""
    choice: Choice
    blend: Blend
    is_preview: bool

    @cached_property
    def result(self) -> Splats:
        return self.blend.at(self.settings.strength)


class Session:
    def __init__(
        self, path: Path, splats: Splats, cameras: Cameras | None, settings: EditSettings, editor: Editor
    ) -> None:
        self.path, self.original, self._cameras, self._editor = path, splats, cameras, editor
        self.settings = replace(settings, **_NOTHING)
        self.layers: tuple[Layer, ...] = ()
        """Only the last can be a preview, which the next edit replaces."""
        self.choice = Choice()
        self._drawable = splats.drawable()

    @property
    def top(self) -> Layer | None:
        return self.layers[-1] if self.layers else None

    @property
    def scene(self) -> Splats:
        """As it is shown and saved."""
        return self.layers[-1].result if self.layers else self.original

    @property
    def _applied(self) -> tuple[Layer, ...]:
        return tuple(layer for layer in self.layers if not layer.is_preview)

    @property
    def _base(self) -> Splats:
        """What the next edit starts from."""
        return self._applied[-1].result if self._applied else self.original

    @property
    def _base_strength(self) -> float | None:
        return self._applied[-1].settings.strength if self._applied else None

    def select(self, progress: Progress, **settings: Any) -> None:
        """Replace the selection by what these settings of `edit` select. With none, clear it."""
        if set(settings) == {"box"}:  # One that is being dragged may well be empty.
            weights: Weights | None = in_box(self._base, settings["box"])
        elif settings:
            asked = replace(self.settings, **settings)
            weights = plan_edit(self._base, asked, self._cameras, None, self._editor.device, progress).selection
        else:
            weights = None
        self.choice = Choice(settings, weights, False, self._base_strength)

    def add_click(self, click: Click, progress: Progress) -> None:
        """Each click finds its object alone, so the earlier ones are not looked for again."""
        old = self.choice
        clicks = (*old.settings.get("clicks", ()), click)
        if set(old.settings) != {"clicks"} or old.weights is None or old.strength != self._base_strength:
            return self.select(progress, clicks=clicks)
        self.select(progress, clicks=(click,))
        assert self.choice.weights is not None
        self.choice = replace(old, settings={"clicks": clicks}, weights=old.weights.maximum(self.choice.weights))

    def invert(self) -> None:
        if self.choice.weights is not None:
            self.choice = replace(self.choice, invert=not self.choice.invert)

    def chosen(self, count: int) -> Bool[Tensor, " count"] | None:
        """Which of the first `count` drawable splats are selected. Those added by an edit of the selection are."""
        choice, top = self.choice, self.top
        if choice.weights is None:
            return None
        old, added = choice.weights.tensor_split([len(self.original)])
        weights = torch.cat([old[self._drawable], added])
        later = (top is not None and top.choice is choice) or (choice.is_inherited and not choice.invert)
        return F.pad(weights < 0.5 if choice.invert else weights > 0.5, (0, count - len(weights)), value=later)

    def views(self, progress: Progress) -> Cameras:
        """Those that the next edit would use."""
        settings, weights = self._selecting(self.settings)
        return plan_edit(self._base, settings, self._cameras, weights, self._editor.device, progress).views

    def edit(self, prompt: str, preview: bool, progress: Progress, **values: Any) -> None:
        """It keeps the strength of a preview that it replaces."""
        if self.top and self.top.is_preview:
            values["strength"] = self.top.settings.strength
        settings = replace(previewed(self.settings) if preview else self.settings, **values)
        running, weights = self._selecting(settings)
        edit = edit_scene(
            self._base,
            prompt,
            running,
            cameras=self._cameras,
            editor=self._editor,
            selection=weights,
            progress=progress,
        )
        stated = replace(settings, **self.choice.settings, invert=self.choice.invert)
        self.layers = (*self._applied, Layer(prompt, stated, self.choice, edit.blend, preview))
        if not preview:
            # A saved selection knows its scene again by the splats that stayed frozen.
            lasts = edit.selection is not None and settings.local.freeze and bool((edit.selection == 0).any())
            self.choice = Choice({}, edit.selection) if lasts else Choice()

    def _selecting(self, settings: EditSettings) -> tuple[EditSettings, Weights | None]:
        """Weights that were found before spare the search, unless the scene has changed under them."""
        choice, settings = self.choice, replace(settings, invert=self.choice.invert)
        if choice.weights is None or (choice.settings and choice.strength != self._base_strength):
            return replace(settings, **choice.settings), None
        return settings, F.pad(choice.weights, (0, len(self._base) - len(choice.weights)), value=1)

    def set_strength(self, strength: float) -> None:
        if (top := self.top) and top.settings.strength != strength:
            self.layers = (*self.layers[:-1], replace(top, settings=replace(top.settings, strength=strength)))

    def undo(self) -> None:
        """Take back the last edit. If it was applied, its selection comes back too."""
        if top := self.top:
            self.layers, self.choice = self.layers[:-1], self.choice if top.is_preview else top.choice
