"""Views that give a selection the editor's whole resolution."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras

_AROUND = 1.2
"""The view's width against the selection's, which leaves the editor some surroundings."""
_WIDEST = 0.9
"""The tangent of half the widest field of view, about 84 degrees."""


def framed(cameras: Cameras, points: Float[Tensor, "n 3"]) -> Cameras | None:
    """The cameras turned and zoomed to fit the points, from where they stand. None if the points overfill them."""
    centre = points.quantile(torch.tensor([0.01, 0.99]), dim=0).mean(0)
    aimed = Cameras.looking_at(cameras.positions, centre, -cameras.axes[:, 1], 90, 2)
    pixels, depths = aimed.project(points)
    slopes = (pixels - 1).abs().amax(2).where(depths > 0, 1e6)
    needed = _AROUND * slopes.quantile(0.995, dim=1).clamp(min=1e-4)
    own = (cameras.sizes / cameras.intrinsics[:, :2]).amax(1) / 2
    if (needed / own).median() > 1.3:
        return None
    focal = 256 / needed.clamp(max=_WIDEST)[:, None]
    intrinsics = torch.cat([focal, focal, torch.full((len(cameras), 2), 256.0)], 1)
    names = tuple(f"{name} close" for name in cameras.names)
    return replace(
        aimed, intrinsics=intrinsics, sizes=aimed.sizes * 256, names=names, near=min(cameras.near, aimed.near)
    )
