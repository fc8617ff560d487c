"""From the settings that select, to one weight per splat."""

from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.formats.masks import read_masks
from gs_syncnoise.formats.selections import load_selection
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.viewpoints import Viewpoints
from gs_syncnoise.raster.render import project
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.clicks import Pointer
from gs_syncnoise.selection.outlining import Outliner
from gs_syncnoise.selection.settings import Box, Click
from gs_syncnoise.selection.text import Finder
from gs_syncnoise.selection.votes import vote
from gs_syncnoise.support.errors import InputError, SceneError
from gs_syncnoise.support.progress import Progress

Weights = Float[Tensor, " n"]
_OUTLINED_VIEWS = 6


def stated_selection(splats: Splats, settings: EditSettings, given: Weights | None) -> Weights | None:
    """What needs no view: given weights, a saved selection and a box, for every row of the file."""
    parts = []
    if given is not None:
        parts.append(checked_weights(given, splats))
    if settings.selection:
        parts.append(load_selection(settings.selection, splats))
    if settings.box:
        parts.append(_in_full_box(splats, settings.box))
    return torch.stack(parts).amin(0) if parts else None


def checked_weights(given: Weights, splats: Splats) -> Weights:
    if given.shape != (len(splats),) or not ((given >= 0) & (given <= 1)).all():
        raise InputError(f"A selection needs one weight from 0 to 1 for each of the {len(splats):,} splats.")
    return given.float().cpu()


def select(
    scene: Splats, stated: Weights | None, viewpoints: Viewpoints, settings: EditSettings, progress: Progress
) -> Weights:
    """What all the ways of selecting have in common, or with `invert` the rest. `stated` is for these splats."""
    weights = torch.ones_like(scene.logit_opacities) if stated is None else stated.to(scene.device)
    if settings.masks:
        weights = weights.minimum(_from_masks(scene, Path(settings.masks), viewpoints, progress))
    if settings.clicks:
        found = [_from_click(scene, click, viewpoints, settings, progress) for click in settings.clicks]
        weights = weights.minimum(torch.stack(found).amax(0))
    if settings.select and (weights > 0.5).any():
        weights = weights.minimum(_from_text(scene, settings.select, weights, viewpoints, settings, progress))
    if not (weights > 0.5).any():
        raise SceneError(
            "the selection is empty. Ways of selecting that are given together keep only what they have in common, "
            "and a mask must be white on the object."
        )
    if settings.invert:
        weights = 1 - weights
        if not (weights > 0.5).any():
            raise SceneError("the selection holds every splat, so --invert leaves none. Select less.")
    progress.note(f"Selected {int((weights > 0.5).sum()):,} of {len(scene):,} splats.")
    return weights


def in_box(splats: Splats, box: Box) -> Weights:
    """By centre, between any two opposite corners."""
    means = splats.means.cpu()
    low, high = torch.tensor(box, dtype=torch.float64).view(2, 3).sort(0).values
    return ((means >= low) & (means <= high)).all(1).float()


def _in_full_box(splats: Splats, box: Box) -> Weights:
    if not (inside := in_box(splats, box)).any():
        sample = splats.means[:: 1 + len(splats) // 100_000].cpu()
        bounds = sample.where(sample.isfinite(), torch.nan).nanquantile(torch.tensor([0.05, 0.95]), dim=0)
        around = " ".join(f"{value:.3g}" for value in bounds.flatten().tolist())
        raise SceneError(f"no splat's centre lies in the box. Most of the scene lies in --box {around}.")
    return inside


def _from_masks(scene: Splats, folder: Path, viewpoints: Viewpoints, progress: Progress) -> Weights:
    cameras, masks, strangers = read_masks(folder, viewpoints.offered)
    if strangers:
        progress.warn(f"{len(strangers)} masks are named like no view and are skipped, such as {strangers[0]}.")
    with progress.stage("Lifting masks"):
        views = [project(scene, camera) for camera in cameras]
        weights, outvoted = vote(scene, views, [mask.to(scene.device) for mask in masks])
    if outvoted:
        progress.warn(f"The other masks outvote those of {', '.join(cameras[outvoted].names)}.")
    return weights


def _from_text(
    scene: Splats, text: str, within: Weights, viewpoints: Viewpoints, settings: EditSettings, progress: Progress
) -> Weights:
    finder = Finder(
        scene, viewpoints.of_part(within > 0.5, settings.local.search_views, True), settings.local, progress
    )
    rough, score = finder.find(text)
    progress.note(f"Found {text!r}, with a score of {score:.1f}.")
    return _outlined(finder, rough, rough.minimum(within), viewpoints, progress)


def _from_click(
    scene: Splats, click: Click, viewpoints: Viewpoints, settings: EditSettings, progress: Progress
) -> Weights:
    pointer = Pointer(scene, click, viewpoints.offered.up, settings.local, progress)
    with progress.stage("Finding the object"):
        rough = pointer.find()
    return _outlined(pointer, rough, rough, viewpoints, progress)


def _outlined(
    outliner: Outliner, rough: Weights, wanted: Weights, viewpoints: Viewpoints, progress: Progress
) -> Weights:
    if not (wanted > 0.5).any():
        return rough
    with progress.stage("Outlining it", _OUTLINED_VIEWS) as tick:
        return outliner.refine(rough, viewpoints.of_part(wanted > 0.5, _OUTLINED_VIEWS, True), tick)
