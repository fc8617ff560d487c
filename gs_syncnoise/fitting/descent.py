"""Gradient descent on every field of the splats: colour, opacity and geometry."""

from collections.abc import Callable
from dataclasses import replace

import torch
from jaxtyping import Int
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
_RATES = {"means": 0.06, "wxyz": 0.01, "log_scales": 0.03, "logit_opacities": 0.1, "sh_dc": 0.05, "sh_rest": 0.001}
_RATED_STEPS = 200
"""A longer descent takes smaller steps, so that it wanders no further."""


def descend(
    splats: Splats,
    cameras: Cameras,
    loss: Loss,
    steps: int,
    rows: Int[Tensor, " moving"],
    generator: torch.Generator,
    tick: Tick = no_tick,
) -> Splats:
    """Adam on one view a step, with rates that fall to a tenth. Only `rows` move."""
    moving, fixed = splats[rows], splats[torch.ones_like(splats.opacities, dtype=torch.bool).index_fill(0, rows, False)]
    size = moving.scales.median(1, keepdim=True).values
    low, high = ((bound - 0.5) / DC for bound in colour_bounds(moving.colours))
    free = replace(moving, means=torch.zeros_like(moving.means)).map(lambda values: values.clone().requires_grad_())
    pace = min(1, _RATED_STEPS / steps) ** 0.5
    groups = [{"params": [field], "lr": pace * _RATES[name]} for name, field in free.tensors().items() if field.numel()]
    optimiser = torch.optim.Adam(groups, eps=0.05 / (cameras.width * cameras.height), fused=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.1 ** (1 / steps))
    passes = -(-steps // len(cameras))
    order = torch.cat([torch.randperm(len(cameras), generator=generator) for _ in range(passes)])[:steps]

    def placed() -> Splats:
        return replace(free, means=moving.means + size * free.means)

    with torch.enable_grad():
        for index in order.tolist():
            optimiser.zero_grad()
            loss(render(Splats.join(fixed, placed()), cameras[index]), index).backward()
            optimiser.step()
            schedule.step()
            free.sh_dc.detach().clamp_(low, high)
            tick()
    return splats.with_rows(rows, placed().map(Tensor.detach))
