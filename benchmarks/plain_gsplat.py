"""A plain training loop on gsplat, as a baseline: its MCMC strategy and usual rates, L1 and SSIM. Needs a GPU."""

import gsplat
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree

from gs_syncnoise.raster.gsplat_build import require_gsplat
from gs_syncnoise.scene.splats import Splats


def draw_plainly(splats, camera):
    require_gsplat()
    lens = torch.eye(3)[None]
    lens[:, [0, 1, 0, 1], [0, 1, 2, 2]] = camera.intrinsics
    harmonics = torch.cat([splats.sh_dc[:, None], splats.sh_rest], 1)
    view = (camera.world_to_camera.to(splats.means), lens.to(splats.means), camera.width, camera.height)
    fields = (splats.means, splats.wxyz, splats.scales, splats.opacities, harmonics)
    return gsplat.rasterization(*fields, *view, sh_degree=splats.degree, render_mode="RGB+ED")[0]


def train_plainly(points, album, views, steps, count, degree):
    require_gsplat()
    cameras, device = album.cameras, album.device
    gaps = torch.from_numpy(KDTree(points.positions).query(points.positions, [2, 3, 4])[0]).mean(1, keepdim=True)
    sizes = gaps.float().clamp(min=1e-6).expand(-1, 3)
    start = Splats.plain(points.positions, torch.randn(len(points), 4), sizes, 0.5, points.colours, degree).to(device)
    extent = 1.1 * float((cameras.positions - cameras.positions.mean(0)).norm(dim=1).max())
    fields = {
        "means": (start.means, 1.6e-4 * extent),
        "scales": (start.log_scales, 5e-3),
        "quats": (start.wxyz, 1e-3),
        "opacities": (start.logit_opacities, 5e-2),
        "sh0": (start.sh_dc[:, None], 2.5e-3),
        "shN": (start.sh_rest, 2.5e-3 / 20),
    }
    params = torch.nn.ParameterDict({name: values.contiguous() for name, (values, _) in fields.items()})
    optimisers = {name: torch.optim.Adam([params[name]], rate, eps=1e-15) for name, (_, rate) in fields.items()}
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimisers["means"], 0.01 ** (1 / steps))
    strategy = gsplat.MCMCStrategy(
        cap_max=count, refine_start_iter=200, refine_stop_iter=int(0.9 * steps), refine_every=50
    )
    state = strategy.initialize_state()
    poses, lenses = cameras.world_to_camera.to(device), torch.eye(3, device=device).repeat(len(cameras), 1, 1)
    lenses[:, [0, 1, 0, 1], [0, 1, 2, 2]] = cameras.intrinsics.to(device)
    taps = (-(torch.arange(11.0, device=device) - 5).square() / 4.5).softmax(0)
    window = taps.outer(taps).repeat(3, 1, 1, 1)

    for step, turn in enumerate(torch.randint(len(views), (steps,)).tolist()):
        photo, opacities, scales = album[views[turn]][None], params["opacities"].sigmoid(), params["scales"].exp()
        view = (poses[views[turn], None], lenses[views[turn], None], photo.shape[3], photo.shape[2])
        harmonics = torch.cat([params["sh0"], params["shN"]], 1)
        drawn, _, info = gsplat.rasterization(
            params["means"],
            params["quats"],
            scales,
            opacities,
            harmonics,
            *view,
            sh_degree=min(step // 500, degree),
            packed=False,
        )
        drawn = drawn.permute(0, 3, 1, 2)
        products = (drawn, photo, drawn * drawn, photo * photo, drawn * photo)
        x, y, xx, yy, xy = (F.conv2d(maps, window, padding=5, groups=3) for maps in products)
        ssim = (
            (2 * x * y + 1e-4) * (2 * (xy - x * y) + 9e-4) / ((x * x + y * y + 1e-4) * (xx + yy - x * x - y * y + 9e-4))
        )
        loss = (
            0.8 * F.l1_loss(drawn, photo) + 0.2 * (1 - ssim.mean()) + 0.01 * (opacities.mean() + scales.mean() / extent)
        )
        loss.backward()
        for optimiser in optimisers.values():
            optimiser.step()
            optimiser.zero_grad()
        schedule.step()
        strategy.step_post_backward(params, optimisers, state, step, info, lr=schedule.get_last_lr()[0])
    order = (
        params["means"],
        params["quats"],
        params["scales"],
        params["opacities"],
        params["sh0"][:, 0],
        params["shN"],
    )
    return Splats(*order).map(torch.Tensor.detach)
