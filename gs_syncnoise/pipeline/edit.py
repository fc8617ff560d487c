"""The edit, from splats and a prompt to splats."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.models.clip import Clip, load_clip
from gs_syncnoise.models.editor import Editor
from gs_syncnoise.models.loading import load_editor
from gs_syncnoise.models.lpips import load_lpips
from gs_syncnoise.models.phrases import understood
from gs_syncnoise.models.relay import Relay
from gs_syncnoise.pipeline import anchors, stages
from gs_syncnoise.pipeline.planning import plan_edit
from gs_syncnoise.pipeline.result import Blend, Edit
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.studio import Studio, backdrop_for
from gs_syncnoise.pipeline.viewpoints import drawable_part
from gs_syncnoise.raster.render import Frames, render
from gs_syncnoise.raster.surface import surface_depth
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.edges import cut_along, outline
from gs_syncnoise.support.devices import choose_device, peak_memory
from gs_syncnoise.support.pictures import blur
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.matches import Surfaces

_FEW_MATCHES = 0.3


@torch.no_grad()
def edit_scene(
    splats: Splats,
    prompt: str,
    settings: EditSettings | None = None,
    *,
    cameras: Cameras | None = None,
    editor: Editor | None = None,
    device: str | torch.device | None = None,
    selection: Float[Tensor, " n"] | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Edit:
    """Edit a scene as the prompt says.

    Without `cameras`, views are placed around the scene. An `editor` from `load_editor` can serve many edits, and
    then stands in for `settings.model` and `device`. `selection` is a weight for each splat, which joins any
    that the settings make. A dry run selects and chooses the views, and loads no editor.
    """
    settings, progress = settings or EditSettings(), progress or Progress()
    if editor:
        settings = replace(settings, model=editor.name)
    phrase = understood(settings.model, prompt)
    editing = editor.device if editor else choose_device(device)
    scene, weights, selection, views, facts = plan_edit(splats, settings, cameras, selection, editing, progress)
    device = scene.device
    facts |= {"device": str(editing), "unet_forwards": 0, "seconds": progress.seconds, "notes": progress.notes}
    chosen = None if weights is None else weights > 0.5

    if dry_run:
        views = views.uniform(settings.size or 256, 8)
        before, masks, facts["matched_share"] = _look(scene, chosen, views, settings, progress)
        return Edit(
            splats, Blend(splats, splats, splats), prompt, settings, views, before, None, None, facts, selection, masks
        )

    with progress.stage("Loading models"):
        editor = editor or load_editor(settings.model, editing)
        editor = editor if editing == device else Relay(editor, device)
        clip, lpips = _load_judges(settings, device)
    if settings.model == "pocket":
        progress.note("Using the pocket editor: a small model that paints 14 looks. It is not InstructPix2Pix.")
    with progress.stage("Rendering views"):
        views = views.uniform(settings.size or editor.size, editor.stride)
        if weights is not None and settings.local.freeze:
            scene, chosen = cut_along(scene, weights, views)
        studio = Studio(scene, chosen, views, phrase, editor, settings, progress)
        del scene  # A large one would otherwise stay on the device beside its successors.
        facts["matched_share"] = _report_matches(studio.original.surfaces, progress)

    facts["anchors"] = _run_stages(studio, clip, lpips)
    facts |= {"unet_forwards": studio.denoiser.forwards, "peak_memory_bytes": peak_memory(editing)}

    after = studio.canvas.render(studio.splats)
    _check_change(studio.original.frames, after, settings, progress)
    start = replace(studio.unedited, logit_opacities=studio.unedited.logit_opacities.clone())
    start.logit_opacities[studio.grown] = -torch.inf
    blend = Blend(splats, start.to(splats.device), studio.splats.to(splats.device))
    result = blend.at(settings.strength)
    if settings.strength < 1:
        after = render(drawable_part(result, Progress()).to(device), views)
    pictures = (studio.original.pictures, studio.edited.nan_to_num(0, 0, 0), after.over(studio.original.backdrop))
    before, edited, shown = (part.cpu() for part in pictures)
    masks = None if weights is None else studio.original.mask.cpu()
    return Edit(result, blend, prompt, settings, views, before, edited, shown, facts, selection, masks)


def _look(
    scene: Splats, chosen: Tensor | None, views: Cameras, settings: EditSettings, progress: Progress
) -> tuple[Tensor, Tensor | None, float]:
    """What a dry run shows: the views, the selection in them, and the share of their pixels that match."""
    canvas = Canvas(scene, views)
    frames, masks = canvas.render(scene), None if chosen is None else outline(canvas, chosen)
    surfaces = Surfaces(surface_depth(scene, views, canvas.footprints), views, settings.matches)
    share = _report_matches(surfaces if masks is None else surfaces.within(masks), progress)
    return frames.over(backdrop_for(frames)).cpu(), None if masks is None else masks.cpu(), share


def _load_judges(settings: EditSettings, device: torch.device) -> tuple[Clip | None, stages.Lpips]:
    """CLIP and LPIPS, where the settings call for them."""
    ranks_by_clip = settings.anchors.mode == "warp" or (settings.anchors.mode != "off" and settings.target_caption)
    clip = load_clip(settings.anchors.clip_model, device, "--anchors.clip-model") if ranks_by_clip else None
    cure = "Check your connection, or pass --fit.lpips-weight 0."
    return clip, load_lpips(device, cure) if settings.fit.lpips_weight else None


def _run_stages(studio: Studio, clip: Clip | None, lpips: stages.Lpips) -> list[int]:
    """The method, for every preset. Returns the anchors."""
    settings, chosen = studio.settings, []
    if settings.together.enabled:
        stages.denoise_together(studio)
        if settings.shape.margin:
            stages.grow_shapes(studio)
        if settings.anchors.mode == "warp":
            chosen = anchors.paste_and_refine(studio, anchors.rank_views(studio, clip))
        targets = studio.all_targets()
        if settings.fit.split:
            stages.split_coarse(studio, targets)
        # Anchors paint over most of this solve, so before them a rough one will do.
        studio.recolour(targets, -(-settings.fit.solve_steps // (4 if settings.anchors.mode == "splats" else 1)))
        if settings.fit.steps:
            stages.fit(studio, targets, settings.fit.steps, lpips, "fit")

    if settings.anchors.mode == "splats":
        first = int(anchors.rank_views(studio, clip).argmax()) if settings.together.enabled else 0
        chosen = anchors.paint_in_turn(studio, first)

    for number in range(settings.rounds.count):
        stages.edit_again(studio, number)
        targets = studio.all_targets()
        studio.recolour(targets, settings.fit.solve_steps)
        if settings.rounds.fit_steps:
            stages.fit(studio, targets, settings.rounds.fit_steps, lpips, f"refit {number}")
    return chosen


def _report_matches(surfaces: Surfaces, progress: Progress) -> float:
    share = surfaces.matched_share()
    text = f"{share:.0%} of the pixels match between the {len(surfaces.cameras)} views."
    if share < _FEW_MATCHES and len(surfaces.cameras) > 1:
        progress.warn(
            f"{text} The edit may blur. Raise --views, give the capture's --cameras, or, if the scene's depth is "
            "rough, raise --matches.depth-tolerance."
        )
    else:
        progress.note(text)
    return share


def _check_change(before: Frames, after: Frames, settings: EditSettings, progress: Progress) -> None:
    """An edit counts if it visibly changed even a thousandth of the picture."""
    change = blur(after.rgb - before.rgb, 2).abs().amax(1)
    if float((change > 0.06).float().mean()) < 0.001:
        progress.warn(
            f"The editor changed nothing. Raise --text-guidance (now {settings.text_guidance:g}), "
            "lower --image-guidance, or reword the prompt."
        )
