"""The CPU renderer: the Numba kernels behind autograd."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster import cpu_harmonics, cpu_projection
from gs_syncnoise.raster import cpu_kernels as kernels
from gs_syncnoise.raster.cpu_kernels import TILE
from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats


class CpuFootprints(Footprints):
    def __init__(self, splats: Splats, camera: Cameras) -> None:
        self.width, self.height = width, height = camera.width, camera.height
        self.columns, self.tile_rows = -(-width // TILE), -(-height // TILE)
        self.eye = tuple(camera.positions[0].tolist())
        fx, fy, cx, cy = camera.intrinsics[0].tolist()
        # The view's extent in x / z and y / z, widened as gsplat does before it linearises the projection.
        across, down = ((-0.15 * width, 1.15 * width), (-0.15 * height, 1.15 * height))
        lens = (fx, fy, cx, cy, *((x - cx) / fx for x in across), *((y - cy) / fy for y in down))
        pose = _array(camera.world_to_camera[0, :3].double())
        means, wxyz, scales, logits = splats.means, splats.wxyz, splats.log_scales, splats.logit_opacities
        keys = cpu_projection.sort_keys(*map(_array, (means, scales, logits)), pose, lens, width, height, camera.near)
        self.rows = torch.from_numpy(np.sort(keys[keys >= 0]) & 0xFFFFFFFF)
        setup = (self.rows.numpy(), pose, lens, splats.antialiased)
        self.shapes, self.depths = _Project.apply(setup, means, wxyz, scales, logits)
        self.starts, self.members = kernels.bin_splats(_array(self.shapes), self.columns, self.tile_rows)

    def _sheen(self, splats: Splats) -> Float[Tensor, "seen 3"]:
        return _Sheen.apply(splats.means, splats.sh_rest, self)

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
        return _zeros(self.shapes, len(self.members), channels).numpy()

    def by_splat(self, pairs: np.ndarray) -> Float[Tensor, "seen channels"]:
        sums = self.shapes.new_zeros(len(self.rows), pairs.shape[1])
        kernels.sum_by_splat(pairs, self.members, sums.numpy())
        return sums


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, setup: tuple[Any, ...], *fields: Tensor) -> tuple[Tensor, Tensor]:
        shapes, depths = fields[0].new_zeros(len(setup[0]), 6), fields[0].new_empty(len(setup[0]))
        cpu_projection.project(tuple(map(_array, fields)), *setup, shapes.numpy(), depths.numpy())
        ctx.setup = setup
        ctx.save_for_backward(shapes, *fields)
        return shapes, depths

    @staticmethod
    def backward(ctx: Any, by_shapes: Tensor, by_depths: Tensor) -> tuple[Tensor | None, ...]:
        shapes, *fields = ctx.saved_tensors
        grads = [_zeros(field, *field.shape) for field in fields]
        arrays = map(_array, (shapes, by_shapes, by_depths, *grads))
        cpu_projection.project_gradient(tuple(map(_array, fields)), *ctx.setup, *arrays)
        return None, *grads


class _Sheen(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, means: Tensor, rest: Tensor, view: CpuFootprints) -> Tensor:
        slots = np.full(len(means), -1, np.int32)  # The kernels go by row, which reads memory in order.
        slots[view.rows.numpy()] = np.arange(len(view.rows), dtype=np.int32)
        out = means.new_empty(len(view.rows), 3)
        cpu_harmonics.sheen(_array(means), _array(rest), slots, view.eye, out.numpy())
        ctx.setup = (slots, view.eye)
        ctx.save_for_backward(means, rest)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = [_zeros(field, *field.shape) for field in ctx.saved_tensors]
        cpu_harmonics.sheen_gradient(*map(_array, ctx.saved_tensors), *ctx.setup, *map(_array, (grad, *grads)))
        return *grads, None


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
        if not ctx.needs_input_grad[0]:
            return None, view.lift_tiles(grad), None
        pairs, behind = view.pairs(6 + values.shape[1]), _array((grad * tiles).sum(1))
        binned = (view.starts, view.members, view.columns)
        kernels.blend_gradient(_array(shapes), _array(values), *binned, _array(grad), behind, pairs)
        sums = view.by_splat(pairs)
        return sums[:, :6], sums[:, 6:], None


def _zeros(like: Tensor, *shape: int) -> Tensor:
    """NumPy's cost nothing until they are written, and most of a hidden splat's never are."""
    return torch.from_numpy(np.zeros(shape, _array(like[:0]).dtype))


def _array(values: Tensor) -> np.ndarray:
    return values.detach().contiguous().numpy()
