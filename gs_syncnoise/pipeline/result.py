"""What an edit, a training run and an evaluation give back."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from torch import Tensor

from gs_syncnoise.pipeline.score_settings import ScoreSettings
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.train_settings import TrainSettings
from gs_syncnoise.raster.render import Frames
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Pictures


@dataclass(frozen=True, eq=False, repr=False)
class Blend:
    """A scene and its full edit, with every strength in between."""

    original: Splats
    start: Splats
    """The drawable rows of the original and then the added ones, looking as the original does."""
    end: Splats

    def at(self, strength: float) -> Splats:
        """The original's rows in their order, then those that the edit added."""
        if strength == 0:
            return self.original
        mixed = between(self.start, self.end, strength)
        if len(self._rows) < len(self.original):
            mixed = Splats.join(self.original.with_rows(self._rows, mixed[: len(self._rows)]), mixed[len(self._rows) :])
        return replace(mixed, extras=self._extras)

    @cached_property
    def _rows(self) -> Tensor:
        return self.original.drawable().nonzero()[:, 0]

    @cached_property
    def _extras(self) -> np.ndarray | None:
        """An added splat takes those of the nearest old one, which is usually the one that it was cut from."""
        if self.original.extras is None:
            return None
        old, added = self.start.means.cpu().tensor_split([len(self._rows)])
        nearest = self._rows.cpu().numpy()[KDTree(old).query(added, workers=-1)[1] if len(added) else []]
        return np.concatenate([self.original.extras, self.original.extras[nearest]])


def between(start: Splats, end: Splats, share: float) -> Splats:
    """Opacity is mixed as it is seen, so that a new shape fades in. A value that did not change keeps its bits."""
    if share in (0, 1):
        return end if share else start
    firsts, lasts = start.tensors(), end.tensors()
    mixed = {name: first.lerp(lasts[name], share) for name, first in firsts.items()}
    fade = torch.where(start.opacities == 0, share**3, share)  # A grown shape is several layers thick.
    mixed["logit_opacities"] = start.opacities.lerp(end.opacities, fade).logit(1e-7)
    return end.with_tensors({name: first.where(first == lasts[name], mixed[name]) for name, first in firsts.items()})


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    splats: Splats
    """The edited scene at the strength asked for, on the device of the input."""
    blend: Blend
    """`blend.at(strength)` gives any other strength, and reruns nothing."""
    prompt: str
    settings: EditSettings
    cameras: Cameras
    """The views that were edited."""
    before: Pictures
    edited: Pictures | None = None
    """The editor's last version of each view. None if it was not run."""
    after: Pictures | None = None
    """The edited scene from each view."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Stage times, U-Net forwards, peak memory, the share of matched pixels, and notes."""
    selection: Float[Tensor, " n"] | None = None
    """A weight for each row of the input, if anything was selected. It can be saved, or given to another edit."""
    masks: Bool[Tensor, "views 1 h w"] | None = None
    """The selection in each view."""


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    name: str
    photo: Float[Tensor, "3 h w"]
    frame: Frames


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    splats: Splats
    """On the CPU, in the capture's frame."""
    cameras: Cameras
    """Of every photo, held out or not, as it was trained on: reduced, undistorted and upright."""
    settings: TrainSettings
    """With the steps and the splat limit that were used."""
    samples: list[Sample]
    facts: dict[str, Any]
    """The held-out photos and their scores, curves, stage times, peak memory, and notes."""


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    values: dict[str, float | None]
    """Every measure by name. None if it could not be computed."""
    missing: dict[str, str]
    """For each of those, the reason."""
    settings: ScoreSettings
    cameras: Cameras | None
    """The views that were scored, in order. None for two folders of pictures."""
    before: Pictures
    after: Pictures
    facts: dict[str, Any]
    """The models used, the views' names and size, stage times, and notes."""
