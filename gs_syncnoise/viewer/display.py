"""Splats as the browser draws them: base colours, half-precision covariances, and not too many."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from gs_syncnoise.pipeline.result import between
from gs_syncnoise.report.media import HIGHLIGHT
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.rotations import rotation_matrices
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.choice import covering, seeing
from gs_syncnoise.views.placing import Rig

RADIUS = 20.0
"""Of the subject, on the page. Half precision then holds splats from 1/2,500 of it to 10 times it."""
_WIDEST = 200.0


@dataclass(frozen=True, eq=False)
class Stance:
    """Where the scene stands on the page: centred and scaled, with its own axes, so that a box stays a box."""

    centre: np.ndarray
    radius: float
    up: np.ndarray
    camera: Cameras
    """The first view."""

    @staticmethod
    def of(rig: Rig, cameras: Cameras | None) -> "Stance":
        """Of the cameras on offer, the one that shows most."""
        good = seeing(rig.splats, cameras or rig.turntable(12), 1, 0.5)
        first = covering(good, 1) if len(good.cameras) else rig.turntable(1)
        return Stance(rig.scene.centre.double().numpy(), rig.scene.radius, rig.up.double().numpy(), first)

    @property
    def scale(self) -> float:
        return RADIUS / self.radius

    def to_page(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) * self.scale

    def to_scene(self, points: np.ndarray) -> np.ndarray:
        """Rounded far below what can be seen, so that a command stays short."""
        return (points / self.scale + self.centre).round(self.decimals) + 0.0

    @property
    def decimals(self) -> int:
        return 3 - math.floor(math.log10(self.radius))


class Display:
    """The drawable rows of a scene before and after an edit, thinned alike."""

    def __init__(self, start: Splats, end: Splats, stance: Stance, most: int) -> None:
        self.count, self._stance = len(end), stance
        self.rows, self._growth = _thinned(end, stance, most)
        self._start, self._end = (
            replace(splats, sh_rest=splats.sh_rest[:, :0], extras=None)[self.rows] for splats in (start, end)
        )

    def arrays(self, strength: float, chosen: Bool[Tensor, " count"] | None) -> dict[str, np.ndarray]:
        splats = between(self._start, self._end, strength)
        scales = (splats.scales * (self._growth[:, None] * self._stance.scale)).clamp(max=_WIDEST)
        axes = rotation_matrices(splats.wxyz) * scales.T
        colours = splats.colours.clamp(0, 1)
        if chosen is not None:
            colours = torch.where(chosen[self.rows, None], colours.lerp(torch.tensor(HIGHLIGHT), 0.55), 0.7 * colours)
        return {
            "centers": self._stance.to_page(splats.means.numpy()),
            "covariances": (axes[:, None] * axes).sum(2).permute(2, 0, 1).numpy(),
            "rgbs": colours.numpy(),
            "opacities": splats.opacities[:, None].numpy(),
        }


def _thinned(splats: Splats, stance: Stance, most: int) -> tuple[Int[Tensor, " kept"], Float[Tensor, " kept"]]:
    """Priority sampling by how much a splat covers. A small one that is kept grows to stand in for those left out."""
    if len(splats) <= most:
        return torch.arange(len(splats)), torch.ones(len(splats))
    sizes = (splats.scales / stance.radius).clamp(1e-9, 1e3)
    distance = (splats.means - torch.from_numpy(stance.centre).float()).norm(dim=1) / stance.radius
    worth = splats.opacities * sizes.prod(1) / sizes.amin(1) / (1 + distance.square())
    priority = worth.numpy() / (1 - np.random.default_rng(0).random(len(splats), np.float32))
    bar = float(np.partition(priority, -most - 1)[-most - 1])
    rows = torch.from_numpy(np.flatnonzero(priority > bar))
    return rows, (bar / worth[rows]).clamp(min=1).sqrt()
