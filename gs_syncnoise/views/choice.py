"""Choosing, from the cameras on offer, a few that cover the scene."""

import torch

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.probes import Probes, probe

MAX_PROBES = 200
"""Of a longer list of cameras, only this many are tried, or twice the number wanted."""


def seeing(sketch: Splats, cameras: Cameras, wanted: int, least_detail: float) -> Probes:
    """The cameras that see something, and have at least this share of the detail of the best."""
    probes = probe(sketch, cameras.spread(max(MAX_PROBES, 2 * wanted)))
    detail = probes.detail
    good = (probes.filled > 0.005) & (detail >= least_detail * detail.quantile(0.9))
    rows = good.nonzero()[:, 0]
    return Probes(probes.cameras[rows], probes.weights[rows], probes.filled[rows], probes.brightness[rows])


def showing(part: Splats, rest: Splats, cameras: Cameras) -> Probes:
    """The cameras from which the part is not mostly hidden by the rest, with the weights of the part alone."""
    probes = probe(Splats.join(part, rest), cameras)
    weights = probes.weights[:, : len(part)]
    pixels = weights.sum(1)
    rows = ((pixels > 0.5) & (pixels >= 0.25 * pixels.quantile(0.9))).nonzero()[:, 0]
    return Probes(cameras[rows], weights[rows], probes.filled[rows], probes.brightness[rows])


def covering(probes: Probes, count: int) -> Cameras:
    """Up to `count` views, each adding the most to those before it, so that any first few are a good choice too.

    A splat is worth the square root of how often it has been seen, so a first look counts for most. Splats are
    weighed by the pixels they fill, or views would crowd around the densest part.
    """
    best = probes.weights.amax(0)
    looks = probes.weights / best.clamp(min=1e-9)
    worth = best.sqrt()
    seen = torch.zeros_like(best)
    order: list[int] = []
    for _ in range(min(count, len(looks))):
        gain = (seen + looks).sqrt_() @ worth
        gain[order] = -1
        order.append(int(gain.argmax()))
        seen += looks[order[-1]]
    return probes.cameras[order]
