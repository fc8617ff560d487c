"""Anchors: a few views decide the fine pattern, so that it is not averaged away."""

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.diffusion.denoise import Hold
from gs_syncnoise.diffusion.masks import to_cells
from gs_syncnoise.fitting.coverage import Coverage
from gs_syncnoise.models.clip import Clip
from gs_syncnoise.pipeline.studio import Studio
from gs_syncnoise.views.groups import adjacent_groups

_NEUTRAL = "a photo"
_REPAINT = 0.2
"""The weight of a pixel that an earlier anchor painted, against 1 for a new one."""
_RESPECT = 0.3
"""How much earlier anchors' pixels count against this one's. They are taken splat by splat, which overstates them."""


def rank_views(studio: Studio, clip: Clip | None) -> Float[Tensor, " views"]:
    """How well each view is edited: by CLIP direction, or else by how strong an edit the others bear out."""
    original, edited, settings = studio.original, studio.edited.nan_to_num(0, 0, 0), studio.settings
    if clip:
        captions = (settings.source_caption or _NEUTRAL, settings.target_caption or studio.prompt)
        scores = clip.direction(original.pictures, edited, *captions)
    else:
        consensus = studio.canvas.render(studio.splats).over(original.backdrop)
        strength, dissent = (
            (edited - other).abs() * original.frames.alpha * original.mask for other in (original.decoded, consensus)
        )
        scores = (strength - dissent).mean((1, 2, 3))
    return scores.masked_fill(studio.soundness(studio.edited)[:, 0, 0, 0] == 0, -torch.inf).cpu()


def paint_in_turn(studio: Studio, first: int) -> list[int]:
    """Edit one anchor at a time and paint it onto the splats. Each continues what those before it painted."""
    settings, canvas, stride = studio.settings.anchors, studio.canvas, studio.editor.stride
    timesteps = studio.denoiser.timesteps(settings.steps, settings.start)
    count = min(settings.count, len(studio.cameras))
    anchors: list[int] = []
    with studio.progress.stage("Painting anchors", count * len(timesteps)) as tick:
        coverage = Coverage(canvas, studio.reference.mask.float())
        for _ in range(count):
            free = (view for view in range(len(studio.cameras)) if view not in anchors)
            view = max(free, key=coverage.gain) if anchors else first
            anchors.append(view)
            settled = coverage.settled(view, stride / 2)
            held = to_cells(settled, stride) > 0.5
            # What is not held starts from the view's own edit, as the splats hold only a faded mean of all views'.
            current, own = studio.current([view]), studio.edited[[view]]
            start = current.where(held, studio.editor.encode(own)) if studio.soundness(own, [view]).any() else current
            latents = studio.denoiser.denoise(
                studio.condition(settings.condition, current, [view]),
                studio.noise[[view]],
                timesteps,
                start=start,
                hold=Hold(held.float(), settings.hold_until),
                text_mask=studio.reference.text_mask[[view]],
                tick=tick,
            )
            targets = studio.targets(studio.editor.decode(latents), [view])
            weights = targets.weights * (1 - (1 - _REPAINT) * settled)
            stiffness = _RESPECT * coverage.paint(view, settled, weights)
            steps = studio.settings.fit.solve_steps
            studio.splats = canvas.solve(
                studio.splats, targets.pictures, weights, steps, studio.free, [view], stiffness
            )
    return anchors


def paste_and_refine(studio: Studio, scores: Float[Tensor, " views"]) -> list[int]:
    """The paper's way: paste the best of each group into its neighbours (Eq. 7), then denoise those again (Eq. 8)."""
    settings, surfaces, seeds = studio.settings.anchors, studio.reference.surfaces, studio.seeds.of("refine")
    timesteps = studio.denoiser.timesteps(settings.steps, settings.start)
    with studio.progress.stage("Pasting anchors", len(timesteps) + 1) as tick:
        overlap = surfaces.overlap()
        best = (max(group, key=lambda view: float(scores[view])) for group in adjacent_groups(overlap, settings.group))
        anchors = [view for view in best if scores[view].isfinite()]
        # Matches are filtered, so even the nearest view shares well under 100%: overlap is taken relative to it.
        relative = overlap[:, anchors] / overlap[:, anchors].amax(0).clamp(min=1e-9)
        share, nearest = relative.max(1)
        source = torch.tensor(anchors)[nearest].where((share >= settings.overlap) & (share > 0), -1)
        source[anchors] = -1
        neighbours = ((source >= 0) & scores.isfinite()).nonzero()[:, 0].tolist()

        matches = surfaces.pixel_matches(source[:, None])
        valid = matches.matched * studio.soundness(studio.edited)
        edited = studio.edited.where(valid == 0, matches.from_others(studio.edited.nan_to_num(0, 0, 0)))
        if settings.start and neighbours:
            pasted = studio.editor.encode(edited[neighbours])
            unpasted = studio.reference.foreground & (valid == 0)
            text_mask = to_cells(unpasted[neighbours], studio.editor.stride)
            noise = seeds.normal_like(pasted)
            latents = studio.denoiser.denoise(pasted, noise, timesteps, start=pasted, text_mask=text_mask, tick=tick)
            edited[neighbours] = studio.editor.decode(latents)
        studio.accept(edited)
    return anchors
