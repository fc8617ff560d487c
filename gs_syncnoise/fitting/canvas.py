"""Splats of fixed geometry seen from fixed views, where a render is linear in the colours."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.raster.render import Frames, draw, project
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Maps, Pictures
from gs_syncnoise.support.progress import Tick, no_tick

FAINT = 0.02
"""A splat that accounts for fewer pixels than this has not really been seen."""


class Canvas:
    """Projects and sorts once per view. Its methods take any splats of that same geometry."""

    def __init__(self, geometry: Splats, cameras: Cameras) -> None:
        self.cameras, self.count = cameras, len(geometry)
        self.footprints = [project(geometry, camera) for camera in cameras]

    @cached_property
    def clarity(self) -> list[Float[Tensor, " seen"]]:
        """For each view, the pixels that it gives each splat, against the most that any view does."""
        ones = self.footprints[0].depths.new_ones(1, self.cameras.height, self.cameras.width)
        pixels = [view.lift(ones)[:, 0] for view in self.footprints]
        most = ones.new_full((self.count,), FAINT)
        for view, mine in zip(self.footprints, pixels, strict=True):
            most[view.rows] = most[view.rows].maximum(mine)
        return [mine / most[view.rows] for view, mine in zip(self.footprints, pixels, strict=True)]

    def clarity_maps(self) -> Maps:
        """Near 1 where a view is the clearest there is of what it shows; near 0 where it is far off or edge-on."""
        return torch.stack(
            [view.blend(mine[:, None]) for view, mine in zip(self.footprints, self.clarity, strict=True)]
        )

    def render(self, splats: Splats, views: Sequence[int] | None = None) -> Frames:
        colours, frames = splats.colours, []
        for index in self._views(views):
            view = self.footprints[index]
            frames.append(draw(view, colours[view.rows] + view.sheen(splats)))
        return Frames.join(frames)

    def blend(self, values: Float[Tensor, "n c"], views: Sequence[int] | None = None) -> Float[Tensor, "views c h w"]:
        """Per-splat values as pictures."""
        footprints = (self.footprints[index] for index in self._views(views))
        return torch.stack([view.blend(values[view.rows]) for view in footprints])

    def lift(self, maps: Float[Tensor, "views c h w"], views: Sequence[int] | None = None) -> Float[Tensor, "n c"]:
        """For each splat, the sum of these pixels times its blending weight in them."""
        sums = maps.new_zeros(self.count, maps.shape[1])
        for index, image in zip(self._views(views), maps, strict=True):
            sums.index_add_(0, self.footprints[index].rows, self.footprints[index].lift(image))
        return sums

    def solve(
        self,
        splats: Splats,
        targets: Pictures,
        weights: Maps,
        steps: int,
        free: Bool[Tensor, " n"] | None = None,
        views: Sequence[int] | None = None,
        stiffness: Float[Tensor, "n 1"] | float = 0.0,
        tick: Tick = no_tick,
    ) -> Splats:
        """The base colours that draw `targets` best, by projected gradient descent with momentum.

        Each splat's step is divided by its total weight, which makes the step size safe whatever the scene.
        `stiffness` is the weight of earlier evidence, in pixels, for the colour that a splat has now. Only the
        `free` splats change.
        """
        views = self._views(views)
        footprints = [self.footprints[index] for index in views]
        sheens = [view.sheen(splats) for view in footprints]
        start = colours = ahead = splats.colours
        low, high = colour_bounds(start)
        if free is not None:
            low, high = low.where(free[:, None], start), high.where(free[:, None], start)
        stiffness = stiffness + FAINT
        total = self.lift(weights, views) + stiffness
        for step in range(steps):
            pull = stiffness * (start - ahead)
            for view, extra, target, weight in zip(footprints, sheens, targets, weights, strict=True):
                drawn = view.blend((ahead.index_select(0, view.rows) + extra).clamp_(min=0))
                pull.index_add_(0, view.rows, view.lift(weight * (target - drawn.clamp(max=1))))
            colours, before = (ahead + pull / total).clamp(low, high), colours
            ahead = colours + (step + 1) / (step + 4) * (colours - before)
            tick()
        return splats.with_colours(colours)

    def _views(self, views: Sequence[int] | None) -> Sequence[int]:
        return range(len(self.footprints)) if views is None else views


def colour_bounds(colours: Float[Tensor, "n 3"]) -> tuple[Tensor, Tensor]:
    """0 to 1, or as far beyond as each splat is already. An unbounded fit finds colours that no viewer can show."""
    return colours.clamp(max=0), colours.amax(1, keepdim=True).clamp(min=1).expand_as(colours)
