"""The scores of an edit."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike

import torch

from gs_syncnoise.metrics import semantics
from gs_syncnoise.metrics.consistency import disagreement
from gs_syncnoise.metrics.detail import detail_kept
from gs_syncnoise.metrics.locality import change_outside
from gs_syncnoise.metrics.measures import MEASURES
from gs_syncnoise.models.clip import load_clip
from gs_syncnoise.models.keeping import kept
from gs_syncnoise.models.quality import Rater, load_clip_iqa, load_musiq
from gs_syncnoise.pipeline.cameras import naming
from gs_syncnoise.pipeline.comparing import Comparison, Selection, Side, Source, compare
from gs_syncnoise.pipeline.result import Scores
from gs_syncnoise.pipeline.score_settings import OFF, ScoreSettings
from gs_syncnoise.raster.render import drawing_device
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.support.devices import choose_device
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress

Found = dict[str, float | str]
"""For each measure, its value or the reason that it has none."""
_BY_CLIP = ("clip_score", "clip_direction", "clip_temporal_edit", "clip_temporal_motion")
_CAPTIONS = ("source_caption", "target_caption")
_NO_GEOMETRY = "Pictures alone hold no geometry. Give the scene as --original, and the --cameras of the pictures."
_ONE_VIEW = "It needs at least two views."
_SMALLEST_RATED = 32


@torch.no_grad()
def score_edit(
    original: Source,
    edited: Source,
    settings: ScoreSettings | None = None,
    *,
    cameras: Cameras | str | PathLike[str] | None = None,
    trust_cameras: bool = False,
    selection: Selection | None = None,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> Scores:
    """Score an edit. Each side is splats, a splat file or a folder of pictures.

    Scenes are drawn from `cameras`, less those that a run file beside `edited` shows the edit to have used. Without
    any, they are drawn from between the cameras beside `original`, or from a turntable. `selection` is a saved one,
    or a weight for each splat of the original. A model that will not load only makes its measures missing.
    """
    settings, progress, device = settings or ScoreSettings(), progress or Progress(), choose_device(device)
    first, second = Side.of(original, progress), Side.of(edited, progress)
    settings = _as_edited(settings, second)
    drawing = device if first.stills and second.stills else drawing_device(device, progress)
    with naming(first.path, None if isinstance(cameras, Cameras) else cameras):
        views = compare(first, second, cameras, trust_cameras, selection, settings, drawing, progress)
    height, width = views.before.shape[2:]
    progress.note(f"Scoring {len(views.names)} views of {width} x {height} px: {views.origin}.")

    found, models, unloaded = _without_models(views, progress), {}, []
    judges: list[tuple[str, str, tuple[str, ...], Callable[[], Found]]] = [
        ("clip", settings.clip_model, _BY_CLIP, lambda: _by_clip(views, settings, device, progress)),
        (
            "clip_iqa",
            settings.iqa_model,
            ("clip_iqa",),
            lambda: _rated("clip_iqa", lambda: load_clip_iqa(settings.iqa_model, device), views, progress),
        ),
    ]
    if find_spec("pyiqa"):
        judges.append(
            ("musiq", "pyiqa musiq", ("musiq",), lambda: _rated("musiq", lambda: load_musiq(device), views, progress))
        )
    else:
        found["musiq"] = "It needs pyiqa, whose licence is non-commercial: pip install pyiqa."
    for role, model, measures, judge in judges:
        if model == OFF:
            found |= dict.fromkeys(measures, "Its model is turned off.")
            continue
        try:
            found |= judge()
            models[role] = model
        except InputError as error:
            progress.warn(str(error))
            found |= dict.fromkeys(measures, str(error))
            unloaded.append(role)

    values = {name: None if isinstance(value := found[name], str) else value for name in MEASURES}
    missing = {name: reason for name in MEASURES if isinstance(reason := found[name], str)}
    facts = {"models": models, "unloaded": unloaded, "device": str(device), "size": [width, height]}
    facts |= {"view_source": views.origin, "views": views.names, "seconds": progress.seconds, "notes": progress.notes}
    return Scores(values, missing, settings, views.cameras, views.before.cpu(), views.after.cpu(), facts)


def _as_edited(settings: ScoreSettings, edited: Side) -> ScoreSettings:
    """Captions and an up direction that are not given are those that the edit was given."""
    used = edited.run.record.get("settings", {}) if edited.run else {}
    if settings.target_caption is None and all((used.get(name) or "").strip() for name in _CAPTIONS):
        settings = replace(settings, **{name: used[name] for name in _CAPTIONS})
    return replace(settings, up=settings.up or used.get("up"))


def _either(value: float | None, reason: str) -> float | str:
    return reason if value is None else value


def _without_models(views: Comparison, progress: Progress) -> Found:
    with progress.stage("Measuring"):
        detail = detail_kept(views.before, views.after, views.masks)
        found = {"detail_kept": _either(detail, "The original shows no fine detail, or none in the selection.")}
        if views.surfaces is None:
            return found | dict.fromkeys(("disagreement", "disagreement_before", "change_outside"), _NO_GEOMETRY)
        unmatched = "No two views see the same surface. Raise --views." if len(views.names) > 1 else _ONE_VIEW
        found["disagreement_before"] = _either(disagreement(views.before, views.surfaces[0]), unmatched)
        found["disagreement"] = _either(disagreement(views.after, views.surfaces[1]), unmatched)
        if views.masks is None:
            return found | {"change_outside": "No --selection was given."}
        outside = change_outside(views.before, views.after, views.masks)
        return found | {"change_outside": _either(outside, "The selection fills every view.")}


def _by_clip(views: Comparison, settings: ScoreSettings, device: torch.device, progress: Progress) -> Found:
    with progress.stage("Loading models"):
        clip = load_clip(settings.clip_model, device, "--clip-model")
    with progress.stage("CLIP", 2 * len(views.names)) as tick:
        # A batch scores many edits of one original, from the same views.
        seen = hashlib.sha256((views.before * 255).round().byte().cpu().numpy().tobytes()).digest()
        before = kept((clip, seen, views.before.shape), lambda: clip.pictures(views.before, tick))
        after = clip.pictures(views.after, tick)
    several = len(views.names) > 1
    found = {
        "clip_temporal_edit": _either(
            semantics.temporal_edit(before, after), "No two views in a row changed." if several else _ONE_VIEW
        ),
        "clip_temporal_motion": _either(
            semantics.temporal_motion(before, after), "The views are all alike." if several else _ONE_VIEW
        ),
        "clip_score": "It needs --target-caption.",
        "clip_direction": "It needs --source-caption and --target-caption.",
    }
    if settings.target_caption:
        target = clip.texts([settings.target_caption])[0]
        found["clip_score"] = _either(semantics.clip_score(after, target), "CLIP gave no usable numbers.")
        if settings.source_caption:
            direction = semantics.text_direction(before, after, clip.texts([settings.source_caption])[0], target)
            found["clip_direction"] = _either(direction, "The views did not change, or the captions are the same.")
    return found


def _rated(name: str, load: Callable[[], Rater], views: Comparison, progress: Progress) -> Found:
    if min(views.after.shape[2:]) < _SMALLEST_RATED:
        return {name: f"It needs views of at least {_SMALLEST_RATED} px a side."}
    with progress.stage("Loading models"):
        rate = load()
    total = 0.0
    with progress.stage(MEASURES[name].title, len(views.names)) as tick:
        for picture in views.after.split(1):
            total += float(rate(picture))
            tick()
    return {name: total / len(views.names)}
