"""Our calls into gsplat, through its real Python layer, with its compiled kernels replaced by plain PyTorch.

This shows that arguments, shapes and order are right on a machine with no GPU. `pytest -m gpu` runs the real ones.
"""

from dataclasses import replace

import pytest
import torch
from gsplat.cuda import _torch_impl, _wrapper

from gs_syncnoise.raster import cuda
from gs_syncnoise.raster.cpu import CpuFootprints
from tests.scenes import orbit, random_splats


class Projection:
    @staticmethod
    def apply(means, _, quats, scales, poses, lenses, width, height, eps2d, near, far, clip, sparse, dim, *__):
        covariances = _torch_impl._quat_scale_to_covar_preci(quats, scales, compute_preci=False)[0]
        parts = _torch_impl._fully_fused_projection(
            means, covariances, poses, lenses, width, height, eps2d, near, calc_compensations=dim
        )
        rows = (parts[0][0] > 0).all(1).nonzero()[:, 0]
        return 0 * rows, 0 * rows, rows, *(None if part is None else part[0, rows] for part in parts)


class Rasterisation:
    @staticmethod
    def apply(centres, conics, values, opacities, _, __, width, height, tile, starts, members, ___):
        image, bounds = values.new_zeros(1, height, width, values.shape[-1]), [*starts.flatten().tolist(), len(members)]
        for index in range(starts.numel()):
            top, left = (tile * part for part in divmod(index, starts.shape[-1]))
            mine = members[bounds[index] : bounds[index + 1]]
            dy = torch.arange(top, min(top + tile, height))[:, None, None] + 0.5 - centres[0, mine, 1]
            dx = torch.arange(left, min(left + tile, width))[:, None] + 0.5 - centres[0, mine, 0]
            a, b, c = conics[0, mine].T
            alpha = opacities[0, mine] * (-0.5 * a * dx**2 - b * dx * dy - 0.5 * c * dy**2).exp()
            alpha = alpha.where(alpha >= 1 / 255, 0)
            image[0, top : top + tile, left : left + tile] = (
                alpha / (1 - alpha) * (1 - alpha).cumprod(-1) @ values[0, mine]
            )
        return image, None


KERNELS = {
    "intersect_tile": lambda centres, radii, depths, _, __, ___, *tiles: _torch_impl._isect_tiles(
        centres, radii, depths, *tiles[:3]
    ),
    "intersect_offset": _torch_impl._isect_offset_encode,
    "spherical_harmonics_fwd": lambda degree, ways, values, _: _torch_impl._spherical_harmonics(degree, ways, values),
}


@pytest.fixture(autouse=True)
def without_kernels(monkeypatch):
    monkeypatch.setattr(cuda, "require_gsplat", lambda: None)
    monkeypatch.setattr(_wrapper, "_FullyFusedProjectionPacked", Projection)
    monkeypatch.setattr(_wrapper, "_RasterizeToPixels", Rasterisation)
    monkeypatch.setattr(_wrapper, "_make_lazy_cuda_func", KERNELS.get)


@pytest.mark.parametrize(("channels", "antialiased"), [(3, False), (7, True)])
@torch.no_grad()
def test_blend_and_lift_agree_with_the_cpu_renderer(channels, antialiased):
    splats, camera = random_splats(40), replace(orbit(1, 48), sizes=torch.tensor([[50, 35]]))
    splats = replace(splats, antialiased=antialiased)
    splats.means[:5] = 2 * camera.positions
    values, image = torch.rand(40, channels), torch.rand(channels, 35, 50)
    results = [
        (
            view.blend(values[view.rows]),
            view.blend(view.sheen(splats)),
            torch.zeros_like(values).index_add(0, view.rows, view.lift(image)),
        )
        for view in (cuda.CudaFootprints(splats, camera), CpuFootprints(splats, camera))
    ]
    torch.testing.assert_close(*results, atol=0.02, rtol=0.01)


def test_a_view_of_nothing_is_empty():
    camera = orbit(1, 32)
    view = cuda.CudaFootprints(replace(random_splats(3), means=2 * camera.positions.repeat(3, 1)), camera)
    assert not view.blend(torch.ones(0, 3)).any() and view.lift(torch.ones(3, 32, 32)).shape == (0, 3)
