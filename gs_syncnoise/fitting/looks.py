"""An edit as a change of look, so that detail the editor never saw survives it.

A scan holds far more than a small view through an autoencoder. So an edited view is read as a smooth colour
transform, plus whatever fine pattern the editor drew. The transform is applied to the scan's own detail: to the
original renders, which gives the pictures to fit, and to the splats, which gives the colours to start from.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.fitting.canvas import FAINT, Canvas, colour_bounds
from gs_syncnoise.raster.render import Frames
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Maps, Pictures, blur, luminance
from gs_syncnoise.views.neighbours import completed

_DARK = 0.04  # Keeps the ratio of two near-black colours near 1.
_MAX_GAIN = 1.25  # Beyond this, brightening is taken as added light, which brings out no detail.
_BLOTCHES = 9  # The variance of a model's faint blotches, against that of its autoencoder alone.
_OUTLIER = 0.15
_AT_ONCE = 1 << 17  # Splats. Restyling takes several copies of their harmonics.


@dataclass(frozen=True, eq=False)
class Look:
    """A colour transform at each pixel or splat. Channels lie along the second axis."""

    values: Float[Tensor, "places 8 ..."]
    """The mean colour nearby before (3) and after (3); how much of the old hues survives (1), and of all detail (1)."""

    def of_detail(self, detail: Tensor) -> Tensor:
        """Shading scales with the colour it lies on. Variation in hue stays only as far as the edit kept it."""
        before, after, hues, survives = self.values.split([3, 3, 1, 1], 1)
        brightness = luminance(before).clamp(min=0) + _DARK
        old = (before + _DARK) / brightness
        new = (after + _DARK) / brightness.maximum((luminance(after) + _DARK) / _MAX_GAIN)
        shade = luminance(detail)
        return survives * (new * shade + hues * (detail - old * shade))

    def of(self, colour: Tensor, alpha: Tensor | float = 1.0) -> Tensor:
        """The new colour for an old one. Both are multiplied by `alpha`."""
        return alpha * self.values[:, 3:6] + self.of_detail(colour - alpha * self.values[:, :3])


@dataclass(frozen=True, eq=False)
class Targets:
    """Edited views, ready to be fitted."""

    pictures: Pictures
    """Over black."""
    weights: Maps
    look: Look
    region: Maps
    """1 where the look is that of what is being edited."""


def read_edit(
    edited: Pictures, seen: Pictures, original: Frames, backdrop: float, region: Maps, stride: int, keep: bool
) -> Targets:
    """The editor was shown `original` over `backdrop`, saw `seen` through its autoencoder, and gave `edited`.

    With `keep` off, no detail is carried over and only the edited views are fitted.
    """
    # What the editor did to the backdrop is left out. But a scene trained on black uses that black as a colour.
    alpha = original.alpha if backdrop else (original.alpha / 0.7).clamp(max=1)
    shown, sigma = original.over(backdrop), stride / 4
    before, after = blur(seen, sigma), blur(edited, sigma)
    fine_before, fine_after = seen - before, edited - after

    def nearby(first: Tensor, second: Tensor, reach: float) -> Maps:
        return blur((first * second).mean(1, keepdim=True), reach * stride)

    def beyond(noise: Tensor, change: Pictures, reach: float) -> Pictures:
        """The change, where its local variance stands out from `noise`."""
        return change * (1 - (noise / (nearby(change, change, reach) + 1e-12)).clamp(max=1).square())

    # Faint blotches are the model's noise. They give way to a plain recolouring, and that to no change at all.
    blotches = _BLOTCHES * (alpha * (blur(shown, sigma) - before).square()).sum() / (3 * alpha.sum() + 1)
    plain = as_recolouring(before, after, alpha * region)
    after = before + beyond(blotches / 4, plain + beyond(blotches, after - plain, 0.5) - before, 0.5)

    hues = _surviving_hues(before, after, alpha * region, stride)
    expected = Look(torch.cat([before, after, hues, torch.ones_like(alpha)], 1)).of_detail(fine_before)
    # Editors weaken the texture that they mean to keep, so half of it coming through counts as all.
    doubt = 1e-5 + 0.1 * nearby(fine_after, fine_after, 1)
    survives = (2 * (nearby(fine_after, expected, 1) + doubt) / (nearby(expected, expected, 1) + doubt)).clamp(0, 1)
    look = Look(torch.cat([before, after, hues, keep * survives], 1))

    # New fine pattern counts where it stands out from what the autoencoder gets wrong anyway.
    loss = look.of_detail(shown - seen)
    pattern = beyond(nearby(loss, loss, 0.3), fine_after - look.of_detail(fine_before), 0.3)
    pictures = look.of(original.rgb.clamp(max=1), alpha) + alpha * pattern
    return Targets(pictures.clamp(0, 1), torch.ones_like(alpha), look, region)


def _surviving_hues(before: Pictures, after: Pictures, alpha: Maps, stride: int) -> Maps:
    """The slope of the new local variation in hue against the old. Grey regions follow the rest of their view."""

    def variation(pictures: Pictures) -> Pictures:
        around = blur(pictures, stride) + _DARK
        return pictures + _DARK - around * (luminance(pictures) + _DARK) / luminance(around)

    old, new = alpha * variation(before), alpha * variation(after)
    cross, own = (old * new).sum(1, keepdim=True), old.square().sum(1, keepdim=True)
    overall = (cross.mean((2, 3), keepdim=True) + 1e-7) / (own.mean((2, 3), keepdim=True) + 1e-7)
    doubt = 1e-4 + blur(new.square().sum(1, keepdim=True), 2 * stride) * 0.3
    slope = (blur(cross, 2 * stride) + doubt * overall) / (blur(own, 2 * stride) + doubt)
    return ((slope - 0.15) / 0.6).clamp(0, 1)


def as_recolouring(before: Pictures, after: Pictures, weights: Maps) -> Pictures:
    """`before` through the one affine map of colours that best explains most of `after`."""
    inputs = torch.cat([before, torch.ones_like(weights)], 1)
    rows, outputs, base = (maps[..., ::3, ::3].transpose(0, 1).flatten(1).double() for maps in (inputs, after, weights))
    trust = base
    for _ in range(4):
        weighted = rows * trust
        matrix = torch.linalg.solve(weighted @ rows.T + 1e-4 * torch.eye(4).to(rows), weighted @ outputs.T)
        trust = base / (1 + (outputs - matrix.T @ rows).square().sum(0) / _OUTLIER**2)
    return torch.einsum("vihw,io->vohw", inputs, matrix.to(before))


def restyle(splats: Splats, canvas: Canvas, targets: Targets, free: Bool[Tensor, " n"]) -> Splats:
    """Give every free splat the look of the pixels it shows in, or else that of its neighbours.

    The view-dependent bands go through the same transform, so no old colour shines through from another angle.
    """
    weights = targets.weights * targets.region
    weight, sums = canvas.lift(torch.cat([weights, weights * targets.look.values], 1))[free].split([1, 8], 1)
    looks = completed(splats.means[free], sums, weight, 5 * FAINT)
    dc, rest = splats.sh_dc.clone(), splats.sh_rest.clone()
    for rows, values in zip(free.nonzero()[:, 0].split(_AT_ONCE), looks.split(_AT_ONCE), strict=True):
        part = splats[rows]
        colours = part.colours
        shown, kept = colours.clamp(min=0), values[:, 6:7] * values[:, 7:]
        new = Look(values).of(shown).clamp(torch.zeros_like(shown), colour_bounds(colours)[1]) + kept * (
            colours - shown
        )
        dc[rows], rest[rows] = part.with_colours(new).sh_dc, Look(values[..., None]).of_detail(part.sh_rest.mT).mT
    return replace(splats, sh_dc=dc, sh_rest=rest)
