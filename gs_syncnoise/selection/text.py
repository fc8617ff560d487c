"""Finding an object by its description: SAM proposes regions, and SigLIP says which one it is."""

import re
from dataclasses import dataclass
from itertools import groupby

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

from gs_syncnoise.models import sam
from gs_syncnoise.models.clip import load_clip
from gs_syncnoise.raster.render import project, render
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.bodies import ball, one_object
from gs_syncnoise.selection.outlining import Outliner, bounds, full_size, sureness
from gs_syncnoise.selection.settings import LocalSettings
from gs_syncnoise.selection.votes import overlap
from gs_syncnoise.support.errors import SceneError
from gs_syncnoise.support.progress import Progress

_GRID, _REGIONS = 10, 20
_UNSEEN, _NEARLY = -20.0, 1.5


@dataclass(frozen=True, eq=False)
class _Region:
    view: int
    mask: Bool[Tensor, "h w"]
    ball: Float[Tensor, " 4"]
    """The centre and radius of what it shows."""


class Finder(Outliner):
    """Looks at a few views of a scene once, and can then find any number of things in them."""

    def __init__(self, splats: Splats, cameras: Cameras, settings: LocalSettings, progress: Progress) -> None:
        super().__init__(splats, settings, progress)
        self._cameras, self._least = cameras.resized(sam.SIZE), settings.least_match
        with progress.stage("Loading models"):
            self._clip = load_clip(settings.siglip_model, splats.device, "--local.siglip-model")
        with progress.stage("Finding regions", len(cameras)) as tick:
            self._regions: list[_Region] = []
            features = []
            for view, camera in enumerate(self._cameras):
                frame = render(splats, camera)
                picture, points = frame.over(0)[0], camera.unproject(frame.depth)[0]
                if masks := self._propose(self._look(camera, picture), frame.alpha[0, 0] > 0.5, camera):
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

    def _propose(self, embedding: Tensor, drawn: Bool[Tensor, "h w"], camera: Cameras) -> list[Tensor]:
        """Distinct regions that SAM is sure of, the larger first, as it is surest of mere scraps."""
        ticks = (torch.arange(_GRID) + 0.5) / _GRID - 0.5
        ticks = 0.5 + ticks * (0.6 + 0.8 * ticks.abs())  # Denser towards the middle, where subjects are.
        logits, quality = self._sam.at_points(embedding, torch.cartesian_prod(ticks, ticks) * camera.sizes)
        sure = sureness(logits, quality)
        full = full_size(logits, camera) & drawn
        small = full[:, ::4, ::4]
        share = small.sum((1, 2)) / drawn[::4, ::4].sum().clamp(min=1)
        # A region that holds everything would score for each thing in it.
        merit = sure * share**0.06 * ((sure > 0.55) & (small.sum((1, 2)) > 8) & (share < 0.9))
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


def _cut_out(picture: Float[Tensor, "3 h w"], mask: Bool[Tensor, "h w"]) -> Float[Tensor, "3 224 224"]:
    """The region alone on grey, in the middle of a square. With its surroundings, it would score for them too."""
    left, top, right, bottom = bounds(mask).tolist()
    half = int(0.6 * max(right - left, bottom - top)) + 2
    x, y = int((left + right) / 2), int((top + bottom) / 2)
    padded = F.pad(picture.where(mask, 0.5), (half,) * 4, value=0.5)
    return F.interpolate(padded[None, :, y : y + 2 * half, x : x + 2 * half], 224, mode="bilinear", antialias=True)[0]
