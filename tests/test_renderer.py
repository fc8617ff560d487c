from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci, _spherical_harmonics

import gs_syncnoise
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from tests.scenes import Move, orbit, psnr, random_splats

ODD = replace(orbit(1, 40), sizes=torch.tensor([[43, 29]]))
"""Off-centre, and no multiple of a tile."""


@pytest.mark.parametrize("name", ["bear", "fern"])
def test_matches_what_gsplat_drew(data, name):
    recorded = {key: torch.tensor(value).float() for key, value in np.load(data / f"gsplat-renders/{name}.npz").items()}
    height, width = recorded["depth"].shape[1:]
    intrinsics = recorded["K"][[0, 1, 0, 1], [0, 1, 2, 2]].repeat(2, 1)
    cameras = Cameras(recorded["viewmats"], intrinsics, torch.tensor([[width, height]] * 2), ("a", "b"))
    frames = render(gs_syncnoise.load(data / f"scenes/{name}.ply"), cameras)
    assert psnr(frames.rgb.permute(0, 2, 3, 1), recorded["rgb"]) > 70
    assert psnr(frames.alpha[:, 0], recorded["alpha"]) > 70
    assert (frames.depth[:, 0] / recorded["depth"] - 1).abs().nanquantile(0.99) < 1e-3


@pytest.mark.parametrize("degree", range(4))
def test_matches_gsplats_projection_composited_pixel_by_pixel(degree):
    splats = random_splats(200, degree)
    fx, fy, cx, cy = ODD.intrinsics[0].tolist()
    lens = torch.tensor([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]])
    covariances = _quat_scale_to_covar_preci(splats.wxyz, splats.scales, compute_preci=False)[0]
    projected = _fully_fused_projection(splats.means, covariances, ODD.world_to_camera, lens, 43, 29)
    centres, depths, conics = (part[0] for part in projected[1:4])
    harmonics = torch.cat([splats.sh_dc[:, None], splats.sh_rest], 1)
    colours = (_spherical_harmonics(degree, splats.means - ODD.positions, harmonics) + 0.5).clamp(min=0)
    order = depths.argsort()
    dy, dx = (torch.cartesian_prod(torch.arange(29), torch.arange(43))[:, None] + 0.5 - centres.flip(1)).unbind(2)
    alpha = splats.opacities * (-0.5 * conics[:, 0] * dx**2 - conics[:, 1] * dx * dy - 0.5 * conics[:, 2] * dy**2).exp()
    alpha = alpha.where(alpha >= 1 / 255, 0)[:, order]
    light = (1 - alpha).cumprod(1)
    expected = (alpha * light / (1 - alpha) * (light > 1e-4)) @ colours[order]
    assert psnr(render(splats, ODD).rgb[0].flatten(1).T, expected) > 80


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("field", list(random_splats(1).tensors()))
def test_gradients_match_finite_differences(field, antialiased):
    splats = replace(random_splats(12), antialiased=antialiased).map(torch.Tensor.double)
    splats.means[0], splats.log_scales[0] = torch.tensor([3.0, 0, 0]), 0  # Beyond where the projection is linearised.
    weights = torch.randn(5, 29, 43, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def score(values):
        frames = render(replace(splats, **{field: values}), ODD)
        return (torch.cat([frames.rgb, frames.depth, frames.alpha], 1) * weights).sum()

    values = getattr(splats, field).requires_grad_()
    assert torch.autograd.grad(score(values), values)[0].abs().max() > 0.1
    assert torch.autograd.gradcheck(score, values, eps=1e-7, atol=1e-3, rtol=1e-3)


def test_lift_is_the_transpose_of_blend():
    view = project(random_splats(300), ODD)
    values, image = torch.rand(len(view.rows), 7), torch.rand(7, 29, 43)
    assert (view.blend(values) * image).sum() == pytest.approx(float((view.lift(image) * values).sum()), rel=1e-5)


def test_a_picture_does_not_depend_on_the_scenes_frame(rabbit):
    cameras, move = orbit(2, 64), Move(3)
    assert psnr(render(move.splats(rabbit), move.cameras(cameras)).rgb, render(rabbit, cameras).rgb) > 50


def test_a_view_of_nothing_is_empty_and_still_has_a_gradient():
    behind = replace(random_splats(5), means=(2 * ODD.positions).repeat(5, 1).requires_grad_())
    frames = render(behind, ODD)
    assert not frames.alpha.any() and not frames.depth.any()
    assert not torch.autograd.grad(frames.rgb.sum(), behind.means)[0].any()


def test_extreme_splats_leave_the_picture_finite():
    odd = random_splats(4)
    odd.logit_opacities[0], odd.log_scales[1], odd.log_scales[2], odd.wxyz[3] = torch.inf, -torch.inf, 60, 0
    frames = render(Splats.join(random_splats(20, seed=1), odd), ODD)
    assert frames.rgb.isfinite().all() and frames.depth.isfinite().all() and frames.alpha.max() > 0.9


@pytest.mark.gpu
def test_gsplat_agrees_with_the_cpu_in_pictures_gradients_and_lifts():
    results = []
    for device in ("cpu", "cuda"):
        splats = random_splats(300).to(device).map(torch.Tensor.requires_grad_)
        frames, view = render(splats, ODD), project(splats, ODD)
        (frames.rgb.square().sum() + (frames.depth * frames.alpha).sum()).backward()
        lifted = torch.zeros(300, 3, device=device).index_add(0, view.rows, view.lift(frames.rgb[0].detach()))
        results.append([frames.rgb, frames.alpha, lifted, *(field.grad for field in splats.tensors().values())])
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert (on_gpu.cpu() - on_cpu).norm() < 0.01 * on_cpu.norm()
