"""Gradient descent on every field of the splats: the one optimiser, for training and for editing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.optim.adam import adam

from gs_syncnoise.fitting.canvas import colour_bounds
from gs_syncnoise.raster.render import Frames, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.harmonics import DC
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.progress import Tick, no_tick

Loss = Callable[[Frames, int], Tensor]
"""From the render of one view, and that view's index, to a number."""

_ADAM: dict[str, Any] = {"fused": True, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
_RATES = {"means": 0.06, "wxyz": 0.01, "log_scales": 0.03, "logit_opacities": 0.1, "sh_dc": 0.05, "sh_rest": 0.001}
_RATED_STEPS = 200
"""A longer descent takes smaller steps, so that it wanders no further."""


@dataclass(eq=False, repr=False)
class Descent:
    """Adam on splats. Means move in units of each splat's own size, so one rate holds at any scale and distance."""

    origins: Float[Tensor, "n 3"]
    units: Float[Tensor, "n 1"]
    free: Splats
    """What Adam moves. Its means count `units` from `origins`."""
    slopes: Splats
    """The running mean of each gradient."""
    squares: Splats
    steps: Float[Tensor, " fields"]
    """How many each field has taken."""

    @staticmethod
    def of(splats: Splats) -> Descent:
        free = splats.map(lambda values: values.clone(memory_format=torch.contiguous_format))
        free.means.zero_()
        slopes, squares = free.map(torch.zeros_like), free.map(torch.zeros_like)
        steps = splats.means.new_zeros(len(splats.tensors()))
        return Descent(splats.means, splats.scales.median(1, keepdim=True).values, free, slopes, squares, steps)

    @property
    def splats(self) -> Splats:
        return self._placed(self.free)

    def _placed(self, free: Splats) -> Splats:
        return replace(free, means=self.origins.addcmul(self.units, free.means))

    def step(
        self,
        loss: Callable[[Splats], Tensor],
        rates: Mapping[str, float],
        eps: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> Tensor:
        """Move the fields that have a rate down the loss, and return its value before."""
        fields, slopes, squares = self.free.tensors(), self.slopes.tensors(), self.squares.tensors()
        moving = {name: fields[name].detach().requires_grad_() for name in rates if fields[name].numel()}
        with torch.enable_grad():
            value = loss(self._placed(self.free.with_tensors(moving)))
            gradients = dict(
                zip(moving, torch.autograd.grad(value, list(moving.values()), allow_unused=True), strict=True)
            )
        how: dict[str, Any] = _ADAM | {"eps": eps, "beta1": betas[0], "beta2": betas[1]}
        for (name, field), count in zip(fields.items(), self.steps, strict=True):
            if (gradient := gradients.get(name)) is not None:
                adam(
                    [field],
                    [gradient.contiguous()],
                    [slopes[name]],
                    [squares[name]],
                    [],
                    [count],
                    lr=rates[name],
                    **how,
                )
        return value.detach()

    def continued(self, splats: Splats, parents: Int[Tensor, " n"]) -> Descent:
        """A descent of other splats, each of which takes over the gradients' history from a row of these."""
        return replace(Descent.of(splats), slopes=self.slopes[parents], squares=self.squares[parents], steps=self.steps)


def view_order(views: int, steps: int, generator: torch.Generator) -> list[int]:
    """Every view once in each pass."""
    return torch.cat([torch.randperm(views, generator=generator) for _ in range(-(-steps // views))])[:steps].tolist()


class _AtTheEnd(torch.autograd.Function):
    """A scene's field with its last rows overwritten. Joining the parts anew would copy the whole scene every step."""

    @staticmethod
    def forward(ctx: Any, whole: Tensor, part: Tensor) -> Tensor:
        ctx.first = len(whole) - len(part)
        whole[ctx.first :] = part
        return whole.detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, grad[ctx.first :]


def descend(
    splats: Splats,
    cameras: Cameras,
    loss: Loss,
    steps: int,
    rows: Int[Tensor, " moving"],
    generator: torch.Generator,
    tick: Tick = no_tick,
) -> Splats:
    """Refine a finished scene, on one view a step, with rates that fall to a tenth. Only `rows` move."""
    fixed = torch.ones_like(splats.opacities, dtype=torch.bool).index_fill(0, rows, False).nonzero()[:, 0]
    moving, whole = splats[rows], splats[torch.cat([fixed, rows])]
    low, high = ((bound - 0.5) / DC for bound in colour_bounds(moving.colours))
    descent = Descent.of(moving)

    def loss_in(index: int, placed: Splats) -> Tensor:
        fields = {name: _AtTheEnd.apply(getattr(whole, name), part) for name, part in placed.tensors().items()}
        return loss(render(whole.with_tensors(fields), cameras[index]), index)

    for step, index in enumerate(view_order(len(cameras), steps, generator)):
        pace = min(1, _RATED_STEPS / steps) ** 0.5 * 0.1 ** (step / steps)
        rates = {name: pace * rate for name, rate in _RATES.items()}
        descent.step(partial(loss_in, index), rates, eps=0.05 / (cameras.width * cameras.height))
        descent.free.sh_dc.clamp_(low, high)
        tick()
    return splats.with_rows(rows, descent.splats)
