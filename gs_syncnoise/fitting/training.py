"""Training from photos: the schedule of rates, growth and losses around the optimiser."""

from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from gs_syncnoise.fitting.densify import densify
from gs_syncnoise.fitting.descent import Descent, view_order
from gs_syncnoise.fitting.losses import depth_loss, photo_loss
from gs_syncnoise.formats.album import Album
from gs_syncnoise.raster.render import render
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.seeds import Seeds
from gs_syncnoise.views.keypoints import Keypoints

_RATES = {
    "means": (0.08, 0.005),
    "wxyz": (0.03, 0.005),
    "log_scales": (0.06, 0.008),
    "logit_opacities": (0.1, 0.03),
    "sh_dc": (0.035, 0.004),
    "sh_rest": (0.002, 0.0005),
}
"""At the first step and at the last."""
_RATED_STEPS = 2000
_BETAS = (0.85, 0.99)
"""A short memory suits splats that are still changing fast."""
_SHEEN_FROM, _GROWN_BY, _SETTLES_FROM = 0.25, 0.35, 0.75
"""Shares of the run: when view-dependent colour starts, when the count is reached, and when growth and pruning end."""
_GROWTHS = 25
_SURVEYED = 10


@dataclass(eq=False, repr=False)
class State:
    """All that changes as training goes on."""

    descent: Descent
    seeds: int
    """How many splats it began with."""
    step: int = 0
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)

    def record(self, name: str, value: float) -> None:
        self.curves.setdefault(name, []).append((self.step, value))


class Trainer:
    """What a step does depends only on the state and the step's number, so a run can go on from any saved state."""

    def __init__(
        self, album: Album, seen: dict[int, Keypoints], steps: int, max_splats: int, depth_weight: float, seeds: Seeds
    ) -> None:
        """`seen` has the keypoints of each view that is trained on."""
        self._album, self._steps, self._max_splats, self._depth_weight = album, steps, max_splats, depth_weight
        self._seen = {index: points.to(album.device) for index, points in seen.items()}
        self._cameras, views = list(album.cameras), list(seen)
        self._order = [views[turn] for turn in view_order(len(views), steps, seeds.of("order").generator())]
        self._backdrops = torch.rand(steps, generator=seeds.of("backdrops").generator()).tolist()
        self._interval = max(int(_SETTLES_FROM * steps / _GROWTHS), 10)
        self._losses: list[Tensor] = []

    def advance(self, state: State) -> None:
        share = state.step / self._steps
        pace = min(1, _RATED_STEPS / self._steps) ** 0.5
        rates = {name: pace * first * (last / first) ** share for name, (first, last) in _RATES.items()}
        state.descent.step(partial(self._loss, state.step), rates, eps=1e-15, betas=_BETAS)
        state.step += 1
        if state.step % self._interval == 0 and share < _SETTLES_FROM:
            self._grow(state)
        if state.step % max(self._steps // 100, 1) == 0:  # Reading a number waits for the GPU, so it is done seldom.
            photo, depth = torch.stack(self._losses).view(-1, 2).mean(0).tolist()
            for name, value in (("photo_loss", photo), ("depth_loss", depth), ("splats", len(state.descent.free))):
                state.record(name, value)
            self._losses.clear()

    def _loss(self, step: int, splats: Splats) -> Tensor:
        index = self._order[step]
        if step < _SHEEN_FROM * self._steps:  # Early on it would only hide wrong geometry.
            splats = replace(splats, sh_rest=splats.sh_rest.detach()[:, :0])
        frames = render(splats, self._cameras[index])
        photo = photo_loss(frames, self._album[index], self._backdrops[step])
        depth = depth_loss(frames, self._seen[index]) if self._depth_weight else torch.zeros_like(photo)
        self._losses += [photo.detach(), depth.detach()]
        return photo.add(depth, alpha=self._depth_weight)

    def _grow(self, state: State) -> None:
        share = min(state.step / (_GROWN_BY * self._steps), 1)
        wanted = int(state.seeds + share * (self._max_splats - state.seeds))
        latest = dict.fromkeys(self._order[max(state.step - min(_SURVEYED, self._interval // 3), 0) : state.step])
        views = ((self._cameras[index], self._album[index]) for index in latest)
        state.descent = state.descent.continued(*densify(state.descent.splats, views, wanted))
