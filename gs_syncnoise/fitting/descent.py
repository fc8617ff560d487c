"""Gradient descent on every field of the splats: colour, opacity and geometry."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gs_syncnoise.fitting.canvas import colour_bounds
from gs_syncnoise.raster.render import Frames, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.harmonics import DC
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.progress import Tick, no_tick

Loss = Callable[[Frames, int], Tensor]
"""From the render of one view, and that view's index, to a number."""

# `means` moves in units of each splat's own size, so the rates hold at any scale and any distance.
_RATES = {"means": 0.02, "wxyz": 0.003, "log_scales": 0.01, "logit_opacities": 0.03, "sh_dc": 0.02, "sh_rest": 0.0005}


def descend(
    splats: Splats, cameras: Cameras, loss: Loss, steps: int, generator: torch.Generator, tick: Tick = no_tick
) -> Splats:
    """Adam on one view a step, with rates that fall to a tenth."""
    size = splats.scales.median(1, keepdim=True).values
    low, high = ((bound - 0.5) / DC for bound in colour_bounds(splats.colours))
    free = replace(splats, means=torch.zeros_like(splats.means)).map(lambda values: values.clone().requires_grad_())
    groups = [{"params": [values], "lr": _RATES[name]} for name, values in free.tensors().items() if values.numel()]
    # Adam would follow the faintest gradient at full speed. With this epsilon, a splat that fits stays put.
    optimiser = torch.optim.Adam(groups, eps=0.05 / (cameras.width * cameras.height), fused=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.1 ** (1 / steps))
    passes = -(-steps // len(cameras))
    order = torch.cat([torch.randperm(len(cameras), generator=generator) for _ in range(passes)])[:steps]

    def placed() -> Splats:
        return replace(free, means=splats.means + size * free.means)

    with torch.enable_grad():
        for index in order.tolist():
            optimiser.zero_grad()
            loss(render(placed(), cameras[index]), index).backward()
            optimiser.step()
            schedule.step()
            free.sh_dc.detach().clamp_(low, high)
            tick()
    return placed().map(Tensor.detach)
