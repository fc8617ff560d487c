"""Outlining an object in many views with SAM, from a rough idea of where it is."""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.models import sam
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.bodies import one_object
from gs_syncnoise.selection.settings import LocalSettings
from gs_syncnoise.selection.votes import overlap
from gs_syncnoise.support.pictures import blur
from gs_syncnoise.support.progress import Progress, Tick

_ROUNDS = 2


class Outliner:
    def __init__(self, splats: Splats, settings: LocalSettings, progress: Progress) -> None:
        self._splats = splats
        self._seen: list[tuple[Cameras, Tensor]] = []
        """Each view that it has looked at, with SAM's embedding."""
        with progress.stage("Loading models"):
            self._sam = sam.load_sam(settings.sam_model, splats.device)

    def _look(self, camera: Cameras, picture: Float[Tensor, "3 h w"]) -> Tensor:
        self._seen.append((camera, embedding := self._sam.embed(picture)))
        return embedding

    def refine(self, weights: Float[Tensor, " n"], cameras: Cameras, tick: Tick) -> Float[Tensor, " n"]:
        """Outline the object in these close views and in those seen before, as its renders suggest, and vote again."""
        views = list(self._seen)
        for camera in cameras.resized(sam.SIZE):
            views.append((camera, self._sam.embed(render(self._splats, camera).over(0)[0])))
            tick()
        footprints = [project(self._splats, camera) for camera, _ in views]
        for _ in range(_ROUNDS):
            ballots = []
            for (camera, embedding), view in zip(views, footprints, strict=True):
                if (rough := blur(view.blend((weights[view.rows, None] > 0.5).float())[0], 2) > 0.5).any():
                    logits, quality = self._sam.in_box(embedding, bounds(rough), inner_points(rough))
                    fits = overlap(outlines := full_size(logits, camera), rough)
                    if fits.max() > 0.5:
                        ballots.append((camera, view, outlines[(fits * sureness(logits, quality) ** 2).argmax()]))
            weights = one_object(self._splats, ballots) if ballots else weights
        return weights


def sureness(logits: Float[Tensor, "n small small"], quality: Float[Tensor, " n"]) -> Float[Tensor, " n"]:
    """The quality that SAM expects of each mask, times how little it changes with the threshold."""
    return quality * (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)


def full_size(logits: Float[Tensor, "n small small"], camera: Cameras) -> Bool[Tensor, "n h w"]:
    return F.interpolate(logits[None], sam.SIZE, mode="bilinear")[0, :, : camera.height, : camera.width] > 0


def bounds(mask: Bool[Tensor, "h w"]) -> Float[Tensor, " 4"]:
    """Left, top, right and bottom, without stray specks."""
    places = mask.nonzero().flip(1).float()
    return places.quantile(places.new_tensor([0.001, 0.999]), dim=0).flatten()


def inner_points(mask: Bool[Tensor, "h w"]) -> Float[Tensor, "4 2"]:
    """Points well inside the mask and far from each other."""
    depth = blur(mask.float(), max(0.06 * float(mask.sum()) ** 0.5, 2))
    places = (depth >= 0.9 * depth.max()).nonzero().flip(1).float()
    chosen = [places[(places - places.mean(0)).norm(dim=1).argmin()]]
    for _ in range(3):
        chosen.append(places[torch.cdist(places, torch.stack(chosen)).amin(1).argmax()])
    return torch.stack(chosen)
