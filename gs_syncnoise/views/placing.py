"""Cameras for a scene that came without any."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.survey import FIELD, STANDOFF, Survey, survey
from gs_syncnoise.views.upright import find_up

_ROOM_FIELD = 70


@dataclass(frozen=True, eq=False)
class Rig:
    """A family of upright cameras that suits a scene, with two coordinates: a turn, and a tilt from -1 to 1."""

    splats: Splats
    scene: Survey
    up: Float[Tensor, " 3"]

    @staticmethod
    def around(sketch: Splats, up: tuple[float, float, float] | None = None) -> "Rig":
        scene = survey(sketch)
        return Rig(
            sketch, scene, find_up(sketch, scene) if up is None else F.normalize(torch.tensor(up).float(), dim=0)
        )

    def candidates(self, count: int) -> Cameras:
        """Views spread evenly over the family. Some may be blocked: probe them."""
        index = torch.arange(count)
        cameras = self._cameras(index * math.pi * (3 - math.sqrt(5)), (2 * index + 1) / count - 1)
        # Masks are paired with views by name, so these must differ from a turntable's and from another count's.
        return replace(cameras, names=tuple(f"placed_{number:03d}_of_{count}" for number in range(count)))

    def turntable(self, count: int) -> Cameras:
        """One loop, starting at the front."""
        tilt = 0.2 if self.scene.kind == "forward-facing" else 0.0
        return self._cameras(torch.arange(count) * 2 * math.pi / count, torch.full((count,), tilt))

    def _cameras(self, turn: Tensor, tilt: Tensor) -> Cameras:
        scene, up = self.scene, self.up
        best = scene.directions[scene.probes.detail.argmax()]
        facing = scene.captured_from if scene.kind == "forward-facing" else best
        right, _, _ = Cameras.looking_at(facing[None], torch.zeros(3), up, FIELD).axes[0]
        front = F.normalize(torch.linalg.cross(right, up), dim=0)
        outward = turn.cos()[:, None] * front + turn.sin()[:, None] * right
        tilt, distance = tilt[:, None], STANDOFF * scene.radius

        if scene.kind == "room":  # Halfway to the walls, looking across the middle.
            eyes = self._into_free_space(outward)
            return Cameras.looking_at(eyes, eyes + scene.radius * ((0.5 * tilt - 0.15) * up - outward), up, _ROOM_FIELD)
        if scene.kind == "forward-facing":  # A patch of sideways steps, as such scenes are captured.
            step = ((tilt + 1) / 2).sqrt() * (turn.cos()[:, None] * right + 0.6 * turn.sin()[:, None] * up)
            eyes = scene.centre + 0.9 * distance * F.normalize(F.normalize(facing, dim=0) + 0.2 * step, dim=1)
            return Cameras.looking_at(eyes, scene.centre + 0.25 * scene.radius * step, up, FIELD)
        elevation = torch.deg2rad(20 + 35 * tilt if scene.kind == "object" else 28 + 24 * tilt)
        eyes = scene.centre + distance * (elevation.cos() * outward + elevation.sin() * up)
        return Cameras.looking_at(eyes, scene.centre, up, FIELD)

    def _into_free_space(self, outward: Tensor) -> Tensor:
        """Points part of the way to the wall in each direction, drawn back towards the middle where things stand."""
        offsets = self.splats.means - self.scene.centre
        floor, ceiling = (offsets @ self.up).quantile(torch.tensor([0.02, 0.98]))
        middle = self.scene.centre + floor.lerp(ceiling, 0.55) * self.up
        walls = (offsets @ outward.T).quantile(0.97, dim=0)
        places = middle + torch.linspace(0.45, 0.1, 15)[:, None, None] * walls[:, None] * outward
        clearance = torch.from_numpy(KDTree(self.splats.means).query(places, [min(8, len(offsets))])[0][..., 0])
        first_clear = clearance.clamp(max=0.2 * float(ceiling - floor)).argmax(0)
        return places[first_clear, torch.arange(len(outward))]
