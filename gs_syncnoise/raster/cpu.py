"""The CPU renderer: projection in torch, compositing in Numba."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster import cpu_kernels as kernels
from gs_syncnoise.raster.cpu_kernels import TILE
from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.rotations import rotation_matrices
from gs_syncnoise.scene.splats import Splats

DILATION = 0.3
"""Added to every projected variance, in square pixels, as gsplat and the INRIA trainer do."""


class CpuFootprints(Footprints):
    def __init__(self, splats: Splats, camera: Cameras) -> None:
        self.width, self.height = camera.width, camera.height
        self.columns, self.tile_rows = -(-self.width // TILE), -(-self.height // TILE)
        self.rows = _nearest_first(splats, camera)
        self.shapes, self.depths = _project(splats, self.rows, camera)
        self.starts, self.members = kernels.bin_splats(_array(self.shapes), self.columns, self.tile_rows)

    def blend(self, values: Float[Tensor, "seen channels"]) -> Float[Tensor, "channels h w"]:
        tiles = _Blend.apply(self.shapes, values, self).view(self.tile_rows, self.columns, -1, TILE, TILE)
        return tiles.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)[:, : self.height, : self.width]

    def lift(self, image: Float[Tensor, "channels h w"]) -> Float[Tensor, "seen channels"]:
        padded = F.pad(image, (0, -self.width % TILE, 0, -self.height % TILE))
        tiles = padded.reshape(-1, self.tile_rows, TILE, self.columns, TILE).permute(1, 3, 0, 2, 4)
        return self.lift_tiles(tiles.flatten(3).flatten(0, 1))

    def lift_tiles(self, tiles: Float[Tensor, "tiles channels pixels"]) -> Float[Tensor, "seen channels"]:
        pairs = self.pairs(tiles.shape[1])
        kernels.lift(_array(self.shapes), self.starts, self.members, self.columns, _array(tiles), pairs)
        return self.by_splat(pairs)

    def pairs(self, channels: int) -> np.ndarray:
        """Zeros, with a row for each splat in each tile."""
        return self.shapes.new_zeros(len(self.members), channels).numpy()

    def by_splat(self, pairs: np.ndarray) -> Float[Tensor, "seen channels"]:
        sums = self.shapes.new_zeros(len(self.rows), pairs.shape[1])
        kernels.sum_by_splat(pairs, self.members, sums.numpy())
        return sums


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shapes: Tensor, values: Tensor, view: CpuFootprints) -> Tensor:
        tiles = values.new_zeros(view.columns * view.tile_rows, values.shape[1], TILE * TILE)
        kernels.blend(_array(shapes), _array(values), view.starts, view.members, view.columns, tiles.numpy())
        ctx.view = view
        ctx.save_for_backward(shapes, values, tiles)
        return tiles

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        view, (shapes, values, tiles) = ctx.view, ctx.saved_tensors
        by_shapes = None
        if ctx.needs_input_grad[0]:
            pairs, behind = view.pairs(6), _array((grad * tiles).sum(1))
            binned = (view.starts, view.members, view.columns)
            kernels.shape_gradient(_array(shapes), _array(values), *binned, _array(grad), behind, pairs)
            by_shapes = view.by_splat(pairs)
        return by_shapes, view.lift_tiles(grad) if ctx.needs_input_grad[1] else None, None


def _array(values: Tensor) -> np.ndarray:
    return values.detach().contiguous().numpy()


def _slope_limits(camera: Cameras) -> tuple[float, float, float, float]:
    """The view's extent in x / z and y / z, widened as gsplat does before it linearises the projection."""
    (fx, fy, cx, cy), width, height = camera.intrinsics[0].tolist(), camera.width, camera.height
    return (-0.15 * width - cx) / fx, (1.15 * width - cx) / fx, (-0.15 * height - cy) / fy, (1.15 * height - cy) / fy


@torch.no_grad()
def _nearest_first(splats: Splats, camera: Cameras) -> Tensor:
    """The rows that may reach the view, judged by a ball around each splat."""
    pose, (fx, fy, cx, cy) = camera.world_to_camera[0].to(splats.means), camera.intrinsics[0].tolist()
    x, y, z = torch.addmm(pose[:3, 3:], pose[:3, :3], splats.means.T)
    steepest = max(map(abs, _slope_limits(camera)))
    first, second, third = splats.log_scales.T
    reach = 3.33 * (1 + steepest**2) ** 0.5 * first.maximum(second).maximum(third).exp() / z
    across = (x / z * fx + cx - camera.width / 2).abs() < camera.width / 2 + 2 + fx * reach
    down = (y / z * fy + cy - camera.height / 2).abs() < camera.height / 2 + 2 + fy * reach
    rows = (across & down & (z >= camera.near) & (splats.opacities >= 1 / 255)).nonzero()[:, 0]
    # Positive floats sort as their bits do. The row in the low half breaks ties, which lets the quickest sort be used.
    keys = z[rows].float().view(torch.int32).long() << 32 | rows
    return torch.from_numpy(np.sort(keys.numpy())) & 0xFFFFFFFF


def _project(splats: Splats, rows: Tensor, camera: Cameras) -> tuple[Float[Tensor, "seen 6"], Float[Tensor, " seen"]]:
    """Each splat's centre, conic and opacity in the picture, and its depth."""
    pose, (fx, fy, cx, cy) = camera.world_to_camera[0].to(splats.means), camera.intrinsics[0].tolist()
    x, y, z = torch.addmm(pose[:3, 3:], pose[:3, :3], splats.means.index_select(0, rows).T)
    turned = pose[:3, :3] @ rotation_matrices(splats.wxyz.index_select(0, rows)).flatten(1)
    axes = turned.view(3, 3, -1) * (splats.log_scales.index_select(0, rows).T.contiguous().exp() / z)
    left, right, top, bottom = _slope_limits(camera)
    u, v = x / z, y / z
    across = fx * (axes[0] - u.clamp(left, right) * axes[2])
    down = fy * (axes[1] - v.clamp(top, bottom) * axes[2])
    xx, xy, yy = (across * across).sum(0) + DILATION, (across * down).sum(0), (down * down).sum(0) + DILATION
    det = (xx * yy - xy * xy).clamp(min=DILATION**2)
    opacities = splats.logit_opacities.index_select(0, rows).sigmoid()
    shapes = torch.stack([fx * u + cx, fy * v + cy, yy / det, -xy / det, xx / det, opacities], 1)
    return shapes.nan_to_num(0, 0, 0), z  # An overflowed conic becomes empty, and is skipped.
