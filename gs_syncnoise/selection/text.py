"""Finding an object by its description: SAM proposes regions, and SigLIP says which one it is."""

import re
from dataclasses import dataclass
from itertools import groupby

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.models import sam
from gs_syncnoise.models.clip import Clip
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.bodies import ball, one_object
from gs_syncnoise.selection.settings import LocalSettings
from gs_syncnoise.selection.votes import overlap
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.pictures import blur
from gs_syncnoise.support.progress import Progress, Tick

_GRID, _REGIONS, _ROUNDS = 10, 20, 2
_UNSEEN, _NEARLY = -20.0, 1.5


@dataclass(frozen=True, eq=False)
class _Region:
    view: int
    mask: Bool[Tensor, "h w"]
    ball: Float[Tensor, " 4"]
    """The centre and radius of what it shows."""


class Finder:
    """Looks at a few views of a scene once, and can then find any number of things in them."""

    def __init__(self, splats: Splats, cameras: Cameras, settings: LocalSettings, progress: Progress) -> None:
        self._splats, self._cameras, self._least = splats, cameras.resized(sam.SIZE), settings.least_match
        with progress.stage("Loading models"):
            self._sam = sam.Sam(settings.sam_model, splats.device)
            self._clip = Clip(settings.siglip_model, splats.device, "--local.siglip-model")
        with progress.stage("Finding regions", len(cameras)) as tick:
            self._regions: list[_Region] = []
            self._embeddings: list[Tensor] = []
            features = []
            for view, camera in enumerate(self._cameras):
                frame = render(splats, camera)
                picture, points = frame.over(0)[0], camera.unproject(frame.depth)[0]
                self._embeddings.append(self._sam.embed(picture))
                if masks := self._propose(self._embeddings[-1], frame.alpha[0, 0] > 0.5, camera):
                    self._regions += [_Region(view, mask, ball(points[mask])) for mask in masks]
                    features.append(self._clip.pictures(torch.stack([_cut_out(picture, mask) for mask in masks])))
                tick()
        if not features:
            raise SceneError("no separate objects can be made out in the scene. Select with --box or --masks.")
        self._features, self._holds = torch.cat(features), _nesting(self._regions)

    def find(self, text: str) -> tuple[Float[Tensor, " n"], float]:
        """Rough weights for the one object that fits the text best, and its score.

        Regions of different views that fill the same ball are one object. One view may flatter anything by chance,
        so an object scores the mean of its two best views.
        """
        name = re.sub(r"^(the|an?) ", "", text.lower())
        logits = self._clip.logits(self._features, [name, f"a {name}", f"a photo of a {name}."]).mean(1).cpu()
        centres, radii = torch.stack([region.ball for region in self._regions]).cpu().split([3, 1], 1)
        alike = ((centres - centres[:, None]).norm(dim=2) <= (radii + radii.T) / 2) & (
            (radii / radii.T).log().abs() < 0.5
        )
        views = torch.tensor([region.view for region in self._regions])
        # A region scores for what it holds, too. So it gives way to a part of itself that does nearly as well.
        logits[(self._holds & (logits > logits[:, None] - _NEARLY)).any(1)] = _UNSEEN
        in_views = logits.where(alike[:, None] & (views == views.unique()[:, None]), _UNSEEN)
        support, members = in_views.max(2)
        scores = support.topk(min(2, support.shape[1])).values.mean(1)
        best = (scores + 1e-3 * logits).argmax()
        if (score := float(scores[best])) < self._least:
            raise SceneError(
                f"nothing in the scene looks like {text!r}: the best match scores {score:.1f}, and "
                f"--local.least-match is {self._least:g}. Describe it another way, or select it with --box or --masks."
            )
        # A region that scores far under the object's best shows only part of it, or more than it.
        seen = support[best] > _UNSEEN
        regions, trust = [self._regions[index] for index in members[best, seen]], support[best, seen]
        cameras = [self._cameras[region.view] for region in regions]
        ballots = [
            (camera, project(self._splats, camera), region.mask)
            for camera, region in zip(cameras, regions, strict=True)
        ]
        return one_object(self._splats, ballots, (0.1 + 0.9 * ((trust - trust.max()) / 2).exp()).tolist()), score

    def refine(self, weights: Float[Tensor, " n"], cameras: Cameras, tick: Tick) -> Float[Tensor, " n"]:
        """Outline the object in these close views and in the wide ones, as renders of it suggest, and vote again."""
        views = list(zip(self._cameras, self._embeddings, strict=True))
        for camera in cameras.resized(sam.SIZE):
            views.append((camera, self._sam.embed(render(self._splats, camera).over(0)[0])))
            tick()
        footprints = [project(self._splats, camera) for camera, _ in views]
        for _ in range(_ROUNDS):
            ballots = []
            for (camera, embedding), view in zip(views, footprints, strict=True):
                if (rough := blur(view.blend((weights[view.rows, None] > 0.5).float())[0], 2) > 0.5).any():
                    logits, quality = self._sam.in_box(embedding, _bounds(rough), _inner_points(rough))
                    fits = overlap(outlines := _full_size(logits, camera), rough)
                    if fits.max() > 0.5:
                        ballots.append((camera, view, outlines[(fits * _sureness(logits, quality) ** 2).argmax()]))
            weights = one_object(self._splats, ballots) if ballots else weights
        return weights

    def _propose(self, embedding: Tensor, drawn: Bool[Tensor, "h w"], camera: Cameras) -> list[Tensor]:
        """Distinct regions that SAM is sure of, the larger first, as it is surest of mere scraps."""
        ticks = (torch.arange(_GRID) + 0.5) / _GRID - 0.5
        ticks = 0.5 + ticks * (0.6 + 0.8 * ticks.abs())  # Denser towards the middle, where subjects are.
        logits, quality = self._sam.at_points(embedding, torch.cartesian_prod(ticks, ticks) * camera.sizes)
        sureness = _sureness(logits, quality)
        full = _full_size(logits, camera) & drawn
        small = full[:, ::4, ::4]
        share = small.sum((1, 2)) / drawn[::4, ::4].sum().clamp(min=1)
        # A region that holds everything would score for each thing in it.
        merit = sureness * share**0.06 * ((sureness > 0.55) & (small.sum((1, 2)) > 8) & (share < 0.9))
        masks: list[Tensor] = []
        while len(masks) < _REGIONS and merit.max() > 0:
            masks.append(full[best := int(merit.argmax())].clone())
            merit[overlap(small, small[best]) > 0.75] = 0
        return masks


def _nesting(regions: list[_Region]) -> Bool[Tensor, "regions regions"]:
    """Whether the row's region holds the column's, as a fair part of itself."""
    blocks = []
    for _, group in groupby(regions, lambda region: region.view):
        masks = torch.stack([region.mask[::4, ::4].flatten() for region in group]).float().cpu()
        areas = masks.sum(1)
        blocks.append((masks @ masks.T > 0.9 * areas) & (areas < areas[:, None]) & (areas > 0.15 * areas[:, None]))
    return torch.block_diag(*blocks)


def _sureness(logits: Float[Tensor, "n small small"], quality: Float[Tensor, " n"]) -> Float[Tensor, " n"]:
    """The quality that SAM expects of each mask, times how little it changes with the threshold."""
    return quality * (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)


def _full_size(logits: Float[Tensor, "n small small"], camera: Cameras) -> Bool[Tensor, "n h w"]:
    return F.interpolate(logits[None], sam.SIZE, mode="bilinear")[0, :, : camera.height, : camera.width] > 0


def _bounds(mask: Bool[Tensor, "h w"]) -> Float[Tensor, " 4"]:
    """Left, top, right and bottom, without stray specks."""
    places = mask.nonzero().flip(1).float()
    return places.quantile(places.new_tensor([0.001, 0.999]), dim=0).flatten()


def _inner_points(mask: Bool[Tensor, "h w"]) -> Float[Tensor, "4 2"]:
    """Points well inside the mask and far from each other."""
    depth = blur(mask.float(), max(0.06 * float(mask.sum()) ** 0.5, 2))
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
