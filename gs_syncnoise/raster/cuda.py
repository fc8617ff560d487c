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
        # One small upload, from pinned memory so that it does not wait for the work already queued.
        numbers = [camera.world_to_camera.flatten(), torch.tensor([fx, 0, cx, 0, fy, cy, 0, 0, 1]), camera.positions[0]]
        packed = torch.cat(numbers).pin_memory() if torch.cuda.is_initialized() else torch.cat(numbers)
        pose, lens, self.eye = packed.to(splats.means, non_blocking=True).split([16, 9, 3])
        opacities = splats.opacities
        _, _, self.rows, radii, centres, self.depths, conics, dimming = gsplat.fully_fused_projection(
            splats.means,
            None,
            splats.wxyz,
            splats.scales,
            pose.view(1, 4, 4),
            lens.view(1, 3, 3),
            self.width,
            self.height,
            near_plane=camera.near,
            packed=True,
            calc_compensations=splats.antialiased,
            opacities=opacities.detach(),
        )
        opacities = opacities.index_select(0, self.rows)
        self.centres, self.conics = centres[None], conics[None]
        self.opacities = (opacities * dimming if splats.antialiased else opacities)[None]
        if len(self.rows):
            tiles = (-(-self.width // TILE), -(-self.height // TILE))
            _, keys, self.members = gsplat.isect_tiles(self.centres, radii[None], self.depths[None], TILE, *tiles)
            self.starts = gsplat.isect_offset_encode(keys, 1, *tiles)

    def _sheen(self, splats: Splats) -> Float[Tensor, "seen 3"]:
        without_base = torch.nn.functional.pad(splats.sh_rest.index_select(0, self.rows), (0, 0, 1, 0))
        return gsplat.spherical_harmonics(
            splats.degree, splats.means.index_select(0, self.rows) - self.eye, without_base
        )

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
