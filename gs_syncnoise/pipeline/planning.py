"""What an edit will work on: its splats, its selection and its views. No editor is needed to find them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gs_syncnoise.pipeline.selecting import Weights, select, stated_selection
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.viewpoints import Viewpoints, drawable_part
from gs_syncnoise.raster.render import drawing_device
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress


class Plan(NamedTuple):
    scene: Splats
    """The drawable rows, on the device that draws them."""
    weights: Tensor | None
    """The selection, for those rows."""
    selection: Weights | None
    """The same for every row of the input, on the CPU."""
    views: Cameras
    facts: dict[str, Any]


@torch.no_grad()
def plan_edit(
    splats: Splats,
    settings: EditSettings,
    cameras: Cameras | None,
    selection: Weights | None,
    device: torch.device,
    progress: Progress,
) -> Plan:
    check_inverting(settings, selection)
    stated, count, weights = stated_selection(splats, settings, selection), settings.views, None
    scene, rows = drawable_part(splats, progress).to(drawing_device(device, progress)), splats.drawable().cpu()
    with progress.stage("Looking at the scene"):
        viewpoints = Viewpoints(scene, cameras, count, settings.up, progress)
    if stated is not None or settings.selects:
        weights = select(scene, None if stated is None else stated[rows], viewpoints, settings, progress)
        selection = torch.zeros(len(splats)).index_put((rows,), weights.cpu())
    with progress.stage("Choosing views"):
        views = (
            viewpoints.of_scene(count)
            if weights is None
            else viewpoints.of_part(weights > 0.5, count, settings.local.frame)
        )
    if len(views) < count:
        subject = "scene" if weights is None else "selection"
        progress.note(f"There are only {len(views)} views, as no more of the cameras see the {subject}.")
    rig, selected = viewpoints.rig, None if weights is None else int((weights > 0.5).sum())
    facts = {"scene_kind": rig and rig.scene.kind, "up": rig and tuple(rig.up.tolist()), "selected": selected}
    return Plan(scene, weights, selection, views, facts)


def check_inverting(settings: EditSettings, selection: Weights | None = None) -> None:
    if settings.invert and not settings.selects and selection is None:
        raise InputError("--invert needs something to invert. Add --select, --box, --masks or --selection.")
