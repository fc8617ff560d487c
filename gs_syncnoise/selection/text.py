"""Finding an object by its description: SAM proposes regions, and SigLIP says which one it is."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.models import sam
from gs_syncnoise.models.clip import Clip
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.settings import LocalSettings
from gs_syncnoise.selection.votes import overlap, vote
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.pictures import blur
from gs_syncnoise.support.progress import Progress, Tick

_GRID, _REGIONS = 12, 24
_AS_GOOD = 3.0
"""A view whose best region scores this far under the best of all does not show the object."""


@dataclass(frozen=True, eq=False)
class _Regions:
    masks: Bool[Tensor, "regions h w"]
    features: Float[Tensor, "regions width"]


class Finder:
    """Looks at a few views of a scene once, and can then find any number of things in them."""

    def __init__(self, splats: Splats, cameras: Cameras, settings: LocalSettings, progress: Progress) -> None:
        self._splats, self._cameras, self._least = splats, cameras.resized(sam.SIZE), settings.least_match
        with progress.stage("Loading models"):
            self._sam = sam.Sam(settings.sam_model, splats.device)
            self._clip = Clip(settings.siglip_model, splats.device, "--local.siglip-model")
        with progress.stage("Finding regions", len(cameras)) as tick:
            self._regions = [self._propose(camera, tick) for camera in self._cameras]

    def find(self, text: str) -> tuple[Float[Tensor, " n"], float]:
        """Rough weights for the object that fits the text best, and its score."""
        scores = [self._clip.logits(regions.features, f"a photo of {text.lower()}.") for regions in self._regions]
        tops = torch.stack([F.pad(mine, (0, 1), value=-torch.inf).max() for mine in scores]).cpu()
        # One view may flatter a region by chance, so the second best counts as much.
        score = float(tops.topk(min(2, len(tops))).values.mean())
        if score < self._least:
            raise SceneError(
                f"nothing in the scene looks like {text!r}: the best region scores {score:.1f}, and "
                f"--local.least-match is {self._least:g}. Describe it another way, or select it with --box or --masks."
            )
        views = (tops >= tops.max() - _AS_GOOD).nonzero()[:, 0].tolist()
        masks = [self._regions[view].masks[scores[view].argmax(), None].float() for view in views]
        return vote(self._splats, self._cameras[views], masks)[0], score

    def refine(self, weights: Float[Tensor, " n"], cameras: Cameras, tick: Tick) -> Float[Tensor, " n"]:
        """Outline the object again in views from all around it, as a rough render of it suggests."""
        cameras, views, masks = cameras.resized(sam.SIZE), [], []
        for index, camera in enumerate(cameras):
            view = project(self._splats, camera)
            rough = blur(view.blend((weights[view.rows, None] > 0.5).float())[0], 2) > 0.5
            if rough.any():
                embedding = self._sam.embed(render(self._splats, camera).over(0)[0])
                outlines = _full_size(self._sam.in_box(embedding, _bounds(rough), _inner_points(rough)), camera)
                fits = overlap(outlines, rough)
                views.append(index)
                masks.append((outlines[fits.argmax()] if fits.max() > 0.5 else rough)[None].float())
            tick()
        return vote(self._splats, cameras[views], masks)[0] if views else weights

    def _propose(self, camera: Cameras, tick: Tick) -> _Regions:
        frame = render(self._splats, camera)
        picture, ticks = frame.over(0)[0], (torch.arange(_GRID) + 0.5) / _GRID
        # Denser towards the middle, where subjects are.
        ticks = 0.5 + (ticks - 0.5) * (0.6 + 0.8 * (ticks - 0.5).abs())
        logits, quality = self._sam.at_points(
            self._sam.embed(picture), torch.cartesian_prod(ticks, ticks) * camera.sizes
        )
        steadiness = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
        small, merit, chosen = logits > 0, quality * steadiness, []
        merit[(small.sum((1, 2)) < 16) | (small.float().mean((1, 2)) > 0.9)] = 0
        while len(chosen) < _REGIONS and merit.max() > 0.6:
            chosen.append(int(merit.argmax()))
            merit[overlap(small, small[chosen[-1]]) > 0.7] = 0
        masks = _full_size(logits[chosen or [0]], camera) & (frame.alpha[0] > 0.5)
        masks = masks[masks.sum((1, 2)) > 64]
        cutouts = [_cut_out(picture, mask) for mask in masks]
        tick()
        return _Regions(masks, self._clip.pictures(torch.stack(cutouts)) if cutouts else picture.new_zeros(0, 1))


def _full_size(logits: Float[Tensor, "n small small"], camera: Cameras) -> Bool[Tensor, "n h w"]:
    return F.interpolate(logits[None], sam.SIZE, mode="bilinear")[0, :, : camera.height, : camera.width] > 0


def _bounds(mask: Bool[Tensor, "h w"]) -> Float[Tensor, " 4"]:
    """Left, top, right and bottom, without stray specks."""
    places = mask.nonzero().flip(1).float()
    return places.quantile(places.new_tensor([0.001, 0.999]), dim=0).flatten()


def _inner_points(mask: Bool[Tensor, "h w"]) -> Float[Tensor, "4 2"]:
    """Points well inside the mask and far from each other."""
    depth = blur(mask.float(), 4)
    places = (depth >= 0.9 * depth.max()).nonzero().flip(1).float()
    chosen = [places[(places - places.mean(0)).norm(dim=1).argmin()]]
    for _ in range(3):
        chosen.append(places[torch.cdist(places, torch.stack(chosen)).amin(1).argmax()])
    return torch.stack(chosen)


def _cut_out(picture: Float[Tensor, "3 h w"], mask: Bool[Tensor, "h w"]) -> Float[Tensor, "3 224 224"]:
    """The region alone on grey, in the middle of a square. With its surroundings, it would score for them too."""
    left, top, right, bottom = _bounds(mask).tolist()
    half = int(0.6 * max(right - left, bottom - top)) + 2
    x, y = int((left + right) / 2), int((top + bottom) / 2)
    padded = F.pad(picture.where(mask, 0.5), (half,) * 4, value=0.5)
    return F.interpolate(padded[None, :, y : y + 2 * half, x : x + 2 * half], 224, mode="bilinear", antialias=True)[0]
