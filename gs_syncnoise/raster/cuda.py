"""The CUDA renderer: gsplat's own stages, kept apart so that a view's projection and sorting can be reused."""

import gsplat
import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.raster.gsplat_build import require_gsplat
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats

TILE = 16


class CudaFootprints(Footprints):
    def __init__(self, splats: Splats, camera: Cameras) -> None:
        require_gsplat()
        self.width, self.height = camera.width, camera.height
        fx, fy, cx, cy = camera.intrinsics[0].tolist()
        opacities = splats.opacities
        radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
            splats.means,
            None,
            splats.wxyz,
            splats.scales,
            camera.world_to_camera.to(splats.means),
            splats.means.new_tensor([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]]),
            self.width,
            self.height,
            near_plane=camera.near,
            opacities=opacities.detach(),
        )
        self.rows = (radii[0] > 0).all(1).nonzero()[:, 0]
        self.depths = depths[0, self.rows]
        self.centres, self.conics = centres[:, self.rows], conics[:, self.rows]
        self.opacities = opacities[None, self.rows]
        if len(self.rows):
            tiles = (-(-self.width // TILE), -(-self.height // TILE))
            _, keys, self.members = gsplat.isect_tiles(
                self.centres, radii[:, self.rows], self.depths[None], TILE, *tiles
            )
            self.starts = gsplat.isect_offset_encode(keys, 1, *tiles)

    def blend(self, values: Float[Tensor, "seen channels"]) -> Float[Tensor, "channels h w"]:
        if not len(self.rows):
            return values.sum(0)[:, None, None].expand(-1, self.height, self.width)
        image, _ = gsplat.rasterize_to_pixels(
            self.centres,
            self.conics,
            values[None],
            self.opacities,
            self.width,
            self.height,
            TILE,
            self.starts,
            self.members,
        )
        return image[0].permute(2, 0, 1)

    def lift(self, image: Float[Tensor, "channels h w"]) -> Float[Tensor, "seen channels"]:
        with torch.enable_grad():
            values = image.new_zeros(len(self.rows), len(image), requires_grad=True)
            return torch.autograd.grad(self.blend(values), values, image)[0]
