"""Depth to match views by."""

from collections.abc import Iterable

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.raster.render import project
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.rotations import rotation_matrices
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Maps

_THINNEST = 0.002
"""Square pixels added to each projected variance, so that a splat seen edge-on has a finite slope."""


def surface_depth(splats: Splats, cameras: Cameras, footprints: Iterable[Footprints] | None = None) -> Maps:
    """The depth at which each pixel's ray passes through the splats, or 0 where they cover under half of it.

    Expected depth gives a whole splat the depth of its centre. On a slanted surface the nearest centres are drawn
    first, so that depth falls short, by enough to shift a match by pixels. Here a splat's depth is a plane over the
    picture, whose three coefficients are blended like colours.
    """
    u, v = (torch.arange(length, device=splats.device) + 0.5 - length / 2 for length in (cameras.width, cameras.height))
    depths = []
    for camera, view in zip(cameras, footprints or (project(splats, camera) for camera in cameras), strict=True):
        middle, across, down, alpha = view.blend(_planes(splats, view.rows, camera))
        depths.append(((middle + across * u + down * v[:, None]) / alpha).where(alpha > 0.5, 0).clamp(min=0))
    return torch.stack(depths)[:, None]


def _planes(splats: Splats, rows: Tensor, camera: Cameras) -> Float[Tensor, "seen 4"]:
    """Each splat's regression of depth on pixel position: its value at the middle of the view, its slopes, and 1."""
    pose, (fx, fy, _, _) = camera.world_to_camera[0].to(splats.means), camera.intrinsics[0].tolist()
    (pixels,), (z,) = camera.project(splats.means[rows])
    slopes = (pixels - camera.intrinsics[0, 2:].to(z)) / z.new_tensor([fx, fy])
    axes = (pose[:3, :3] @ rotation_matrices(splats.wxyz[rows]).flatten(1)).view(3, 3, -1)
    axes = axes * (splats.log_scales[rows].T.exp() / z)
    across, down, away = fx * (axes[0] - slopes[:, 0] * axes[2]), fy * (axes[1] - slopes[:, 1] * axes[2]), z * axes[2]
    xx, xy, yy = (across * across).sum(0), (across * down).sum(0), (down * down).sum(0)
    floor = _THINNEST + 1e-4 * (xx + yy)
    xx, yy, xz, yz = xx + floor, yy + floor, (across * away).sum(0), (down * away).sum(0)
    gradient = (torch.stack([yy * xz - xy * yz, xx * yz - xy * xz], 1) / (xx * yy - xy * xy)[:, None]).nan_to_num(
        0, 0, 0
    )
    middle = z - (gradient * (pixels - camera.sizes[0].to(z) / 2)).sum(1)
    return torch.stack([middle, *gradient.T, torch.ones_like(z)], 1)
