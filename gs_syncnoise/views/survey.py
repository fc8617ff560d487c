"""What kind of scene a bare file holds, where its subject is, and from where it looks as it was captured."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.rotations import spiral
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.probes import Probes, probe

FIELD = 52
"""Degrees across a placed view, about that of a phone's main camera."""
STANDOFF = 2.3
"""Radii from a ball's centre at which it fills that field."""

Kind = Literal["object", "surroundings", "forward-facing", "room"]


@dataclass(frozen=True, eq=False)
class Survey:
    kind: Kind
    centre: Float[Tensor, " 3"]
    radius: float
    """Of the ball that views should frame."""
    probes: Probes
    """Views of that ball from all around."""

    @property
    def directions(self) -> Float[Tensor, "views 3"]:
        """From the subject to each probe."""
        return -self.probes.cameras.axes[:, 2]

    @property
    def merit(self) -> Float[Tensor, " views"]:
        """Weights that sum to 1, on the probes that come near the best one."""
        quality = self.probes.quality + 1e-9
        weights = (quality / quality.max() - 0.4).clamp(min=0)
        return weights / weights.sum()

    @property
    def captured_from(self) -> Float[Tensor, " 3"]:
        """The mean direction of the good views: short if they surround the subject."""
        return self.merit @ self.directions


def survey(splats: Splats) -> Survey:
    """Look at the splats from close by, from afar and from within, and see which shows them best."""
    points = splats.means
    centre, radius = _subject(splats)
    middle, extent = _bounds(splats)

    def orbit(target: Tensor, distance: float, count: int, degrees: float = FIELD) -> Probes:
        return probe(splats, Cameras.looking_at(target + distance * spiral(count), target, torch.eye(3)[1], degrees))

    near, far = orbit(centre, STANDOFF * radius, 72), orbit(middle, STANDOFF * extent, 24)
    within = orbit(centre, 0.2 * radius, 12, 90)
    enclosed = ((within.weights.amax(0) > 0.02) & (far.weights.amax(0) < 0.002)).float().mean()
    if within.detail.median() > 0.25 * near.detail.median() and within.filled.median() > 0.8 and enclosed > 0.003:
        return Survey("room", centre, radius, within)
    if extent < 4 * radius and far.detail.max() >= 0.6 * near.detail.max():
        return Survey("object", middle, extent, far)

    around = Survey("surroundings", centre, radius, near)
    front = F.normalize(around.captured_from, dim=0)
    ahead = F.normalize(centre + STANDOFF * radius * front - points, dim=1) @ front > 0.5**0.5
    if around.captured_from.norm() > 0.7 and ahead.float().mean() > 0.88:
        return Survey("forward-facing", centre, radius, near)
    return around


def _subject(splats: Splats) -> tuple[Tensor, float]:
    """The ball that holds the most splats for its radius, and at least a fifth of them.

    On a surface the count grows with the square of the radius, so the ball grows until the splats thin out.
    """
    points, least = splats.means, len(splats) // 5
    centre, floor = points.median(0).values, _grain(splats)
    for _ in range(10):
        distances = (points - centre).norm(dim=1)
        ranked = distances.sort().values.clamp(min=floor)
        radius = ranked[least + (torch.arange(1, len(points) + 1) / ranked)[least:].argmax()]
        centre = points[distances <= radius].mean(0)
    return centre, float(radius)


def _bounds(splats: Splats) -> tuple[Tensor, float]:
    """A ball around everything but stray splats."""
    points = splats.means - (mean := splats.means.median(0).values)
    core = points[points.norm(dim=1) <= points.norm(dim=1).quantile(0.98)]
    axes = torch.linalg.eigh(core.T @ core).eigenvectors
    middle = axes @ (points @ axes).quantile(torch.tensor([0.01, 0.99]), dim=0).mean(0)
    return mean + middle, max(float((points - middle).norm(dim=1).quantile(0.99)), _grain(splats))


def _grain(splats: Splats) -> float:
    """No subject is smaller than one of its splats."""
    return max(3 * float(splats.scales.amax(1).median()), 1e-12)
