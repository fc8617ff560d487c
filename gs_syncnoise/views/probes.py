"""Thumbnail renders that tell how good a viewpoint is, and what it would add."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from gs_syncnoise.raster.render import draw, project
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import luminance

SIZE = 64
SKETCH = 30_000


@dataclass(frozen=True, eq=False)
class Probes:
    cameras: Cameras
    weights: Float[Tensor, "views splats"]
    """How many thumbnail pixels each splat accounts for."""
    filled: Float[Tensor, " views"]
    """The share of the picture that is not empty."""
    brightness: Float[Tensor, " views"]

    @property
    def detail(self) -> Float[Tensor, " views"]:
        """The effective number of splats in the picture: the exponential of the entropy of their weights.

        A trainer spends splats where its cameras looked. So this is high where they stood, and falls by orders of
        magnitude under the ground, behind a backdrop, or with a floater at the lens.
        """
        total = self.weights.sum(1, keepdim=True)
        return torch.special.entr(self.weights / total.clamp(min=1e-9)).sum(1).exp() * (total[:, 0] > 0)

    @property
    def quality(self) -> Float[Tensor, " views"]:
        return self.detail * self.filled


def sketch(splats: Splats) -> Splats:
    """A stand-in of bounded size, on the CPU: a random share of the splats, enlarged to cover as much."""
    if len(splats) > SKETCH:
        rows = torch.randperm(len(splats), generator=torch.Generator().manual_seed(0))[:SKETCH].to(splats.device)
        kept = splats[rows]
        # Large splats stay as they are: they overlap already, and would wall the cameras in.
        limit = kept.log_scales.amax(1).quantile(0.9)
        growth = 0.5 * torch.tensor(len(splats) / SKETCH).log().item()
        splats = replace(kept, log_scales=kept.log_scales.maximum((kept.log_scales + growth).clamp(max=limit)))
    return replace(splats, sh_rest=splats.sh_rest[:, :0]).to("cpu")


def probe(splats: Splats, cameras: Cameras) -> Probes:
    weights, filled, brightness = torch.zeros(len(cameras), len(splats)), [], []
    colours = splats.colours.clamp(0, 1)
    for index, camera in enumerate(cameras.resized(SIZE)):
        view = project(splats, camera)
        frame = draw(view, colours[view.rows])
        weights[index, view.rows] = view.lift(torch.ones_like(frame.alpha[0]))[:, 0]
        filled.append(frame.alpha.mean())
        brightness.append(luminance(frame.rgb).mean() / filled[-1].clamp(min=1e-6))
    return Probes(cameras, weights, torch.stack(filled), torch.stack(brightness))
