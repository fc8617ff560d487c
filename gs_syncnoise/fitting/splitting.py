"""Splitting splats that are coarser than the edit, in a way that leaves the picture as it was."""

from dataclasses import replace

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.fitting.looks import Targets, as_recolouring
from gs_syncnoise.scene.rotations import rotation_matrices
from gs_syncnoise.scene.splats import Splats

# Three Gaussians of 0.55 the length, at these offsets and with these peaks, add up to nearly the one they replace.
_SHRINK, _OFFSETS, _PEAKS = 0.55, (0.0, -1.1, 1.1), (0.82, 0.5, 0.5)
_FINE_ENOUGH = 2.0
"""Standard deviation in pixels below which splitting shows no more."""
_VISIBLE = 0.04
"""The spread of the edit within a splat, in colour units, below which one colour serves."""


def too_coarse(
    splats: Splats, canvas: Canvas, targets: Targets, free: Bool[Tensor, " n"], limit: int
) -> Int[Tensor, " chosen"]:
    """The free rows, at most `limit`, under which the edit varies most. They come in ascending order."""
    before, after = targets.look.values[:, :3], targets.look.values[:, 3:6]
    weights = targets.weights * targets.region
    change = after - as_recolouring(before, after, weights)
    scatter, area, length = (splats.means.new_zeros(len(splats)) for _ in range(3))
    longest = splats.scales.amax(1)
    for view, camera, image, weight in zip(canvas.footprints, canvas.cameras, change, weights, strict=True):
        sums = view.lift(weight * torch.cat([torch.ones_like(weight), image.square().sum(0, keepdim=True), image]))
        pixels = sums[:, 0]
        scatter[view.rows] += sums[:, 1] - sums[:, 2:].square().sum(1) / pixels.clamp(min=1e-9)
        area[view.rows] += pixels
        length[view.rows] += pixels * longest[view.rows] * float(camera.intrinsics[0, 0]) / view.depths
    worthwhile = free & (length > _FINE_ENOUGH * area) & (scatter > 3 * _VISIBLE**2 * area) & (scatter > 0.05)
    return (scatter * worthwhile).topk(min(limit, int(worthwhile.sum()))).indices.sort().values


def split(splats: Splats, rows: Int[Tensor, " chosen"]) -> Splats:
    """Cut each of these splats in three along its length. The middle piece keeps its row; the others are appended."""
    parents = splats[rows]
    length, axis = parents.scales.max(1)
    along = rotation_matrices(parents.wxyz).permute(2, 1, 0)[torch.arange(len(rows)), axis] * length[:, None]
    log_scales = parents.log_scales.scatter(1, axis[:, None], (_SHRINK * length).log()[:, None])
    # Overlapping pieces hide each other, the more so the more opaque they are.
    opacity = parents.opacities * (1 + 0.2 * parents.opacities)
    middle, *ends = (
        replace(
            parents,
            means=parents.means + offset * along,
            log_scales=log_scales,
            logit_opacities=(peak * opacity).logit(),
        )
        for offset, peak in zip(_OFFSETS, _PEAKS, strict=True)
    )
    return Splats.join(splats.with_rows(rows, middle), *ends)
