"""The one door to both renderers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import RunError
from gs_syncnoise.support.pictures import Maps, Pictures
from gs_syncnoise.support.progress import Progress


@dataclass(frozen=True, eq=False)
class Frames:
    rgb: Pictures
    """Over black, and not clipped at 1."""
    depth: Maps
    """Expected depth along the camera's z axis; 0 where nothing was drawn."""
    alpha: Maps

    @staticmethod
    def join(parts: Sequence[Frames]) -> Frames:
        if len(parts) == 1:
            return parts[0]
        return Frames(*(torch.cat([getattr(part, name) for part in parts]) for name in ("rgb", "depth", "alpha")))

    def __getitem__(self, views: list[int] | slice) -> Frames:
        return Frames(self.rgb[views], self.depth[views], self.alpha[views])

    def cpu(self) -> Frames:
        return Frames(self.rgb.cpu(), self.depth.cpu(), self.alpha.cpu())

    def over(self, backdrop: Tensor | float) -> Pictures:
        """What a screen shows with this behind the splats."""
        return (self.rgb + (1 - self.alpha) * backdrop).clamp(0, 1)


def drawing_device(device: torch.device, progress: Progress) -> torch.device:
    """Where splats can be drawn: on this device if gsplat runs there, and otherwise on the CPU."""
    if device.type == "cuda":
        from gs_syncnoise.raster.gsplat_build import is_built, require_gsplat

        if not is_built():
            progress.show("Building gsplat's kernels. This is done once, and takes from one to ten minutes.")
        try:
            require_gsplat()
            return device
        except RunError as error:
            progress.warn(f"{error} Until then, splats are drawn on the CPU, which is much slower.")
    return torch.device("cpu")


def project(splats: Splats, camera: Cameras) -> Footprints:
    """Project and sort the splats for one camera, on the device where they lie."""
    if splats.device.type == "cuda":
        from gs_syncnoise.raster.cuda import CudaFootprints

        return CudaFootprints(splats, camera)
    from gs_syncnoise.raster.cpu import CpuFootprints

    return CpuFootprints(splats, camera)


def draw(view: Footprints, colours: Float[Tensor, "seen 3"]) -> Frames:
    """One RGB-D frame. As in every viewer, each splat's colour is cut off at zero."""
    depths = view.depths[:, None]
    image = view.blend(torch.cat([colours.clamp(min=0), depths, torch.ones_like(depths)], 1))
    rgb, weighted_depth, alpha = image[None].split([3, 1, 1], 1)
    return Frames(rgb, weighted_depth / alpha.clamp(min=1e-10), alpha)


def render(splats: Splats, cameras: Cameras) -> Frames:
    """Draw the splats from cameras of one size. Differentiable in every field of the splats."""
    frames, colours = [], splats.colours
    for camera in cameras:
        view = project(splats, camera)
        frames.append(draw(view, colours.index_select(0, view.rows) + view.sheen(splats)))
    return Frames.join(frames)
