"""A vote on masks that are known to show one object, without the specks that their outlines catch behind it."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy import ndimage
from torch import Tensor

from gs_syncnoise.raster.footprints import Footprints
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.votes import vote

_CELLS, _CELLS_PER_RADIUS = 128, 8


def one_object(
    splats: Splats,
    ballots: Sequence[tuple[Cameras, Footprints, Bool[Tensor, "h w"]]],
    trust: Sequence[float] | None = None,
) -> Float[Tensor, " n"]:
    weights = vote(splats, [view for _, view, _ in ballots], [mask[None].float() for _, _, mask in ballots], trust)[0]
    beyond = torch.zeros_like(weights)
    for camera, _, mask in ballots:
        if not (mask[[0, -1]].any() or mask[:, [0, -1]].any()):  # The view holds all of the object.
            (pixels,), (depths,) = camera.project(splats.means)
            beyond += (depths <= 0) | ((pixels < 0) | (pixels > camera.sizes.to(pixels))).any(1)
    return _main_bodies(splats.means, weights.where(beyond < min(2, len(ballots)), 0))


def _main_bodies(means: Float[Tensor, "n 3"], weights: Float[Tensor, " n"]) -> Float[Tensor, " n"]:
    """Only what hangs together with a fair share of the selection."""
    if not (weights > 0.5).any():
        return weights
    rows = weights.nonzero()[:, 0]
    centre, radius = ball(means[weights > 0.5]).split([3, 1])
    places = ((means[rows] - centre) * (_CELLS_PER_RADIUS / radius) + _CELLS / 2).cpu()
    cells = tuple(places.clamp(0, _CELLS - 1).long().T)
    # Only splats that are mostly selected join bodies up. The others go with a body that they touch.
    filled = torch.zeros((_CELLS,) * 3).index_put(cells, (weights[rows] > 0.5).float().cpu(), accumulate=True)
    bodies = torch.from_numpy(ndimage.label(filled > 0, np.ones((3, 3, 3)))[0]).long()
    sizes = bodies.flatten().bincount(filled.flatten())
    main = torch.from_numpy(ndimage.binary_dilation(sizes[bodies] >= 0.2 * sizes.max(), np.ones((3, 3, 3))))
    return weights.index_fill(0, rows[~main[cells].to(rows.device)], 0)


def ball(points: Float[Tensor, "n 3"]) -> Float[Tensor, " 4"]:
    """The centre and radius of a ball around most of the points."""
    points = points[:: 1 + len(points) // 20_000]
    centre = points.median(0).values
    return torch.cat([centre, (points - centre).norm(dim=1).quantile(0.75).clamp(min=1e-12)[None]])
