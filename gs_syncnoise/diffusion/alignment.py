"""What views share while they are denoised: their starting noise (Eq. 3) and their features (Eq. 5)."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from gs_syncnoise.cuda_ext import gather, scatter
from gs_syncnoise.diffusion.settings import AlignSettings
from gs_syncnoise.models.editor import Latents
from gs_syncnoise.models.unet import Taps
from gs_syncnoise.support.seeds import Seeds
from gs_syncnoise.views.matches import Matches


class Alignment:
    def __init__(self, matches_at: Callable[[tuple[int, int]], Matches], settings: AlignSettings) -> None:
        self._matches_at, self._settings = cache(matches_at), settings
        self.taps = Taps(
            self._average,
            outputs=settings.layers if settings.features == "decoder" else (),
            skips=settings.layers if settings.features == "skip" else (),
        )

    def _average(self, maps: Tensor) -> Tensor:
        return self._matches_at((maps.shape[2], maps.shape[3])).gather(maps)

    def latents(self, latents: Latents) -> Latents:
        return self._average(latents) if self._settings.features == "latents" else latents

    def noise(self, noise: Latents, seeds: Seeds) -> Latents:
        """Independent noise, made to agree wherever the views see the same point."""
        kind = self._settings.noise
        if kind == "off":
            return noise
        matches = self._matches_at((noise.shape[2], noise.shape[3]))
        if kind == "printed":
            return matches.gather(noise)
        spread = matches.gather(torch.ones_like(noise[:, :1]), matches.weights.square()).sqrt()
        return (_white_sum(matches, noise, seeds) if kind == "white" else matches.gather(noise)) / spread


def _white_sum(matches: Matches, noise: Latents, seeds: Seeds) -> Latents:
    """The weighted sum of Eq. 3, arranged so that no two cells of a view are correlated.

    Where n cells of a view match one sample z, each takes z / sqrt(n) + e - mean(e), with e fresh noise. These have
    unit variance and no covariance, and together they still add up to a multiple of z.
    """
    samples = noise.permute(0, 2, 3, 1).flatten(0, 2)
    sums = []
    cells = len(samples) // len(noise)
    for view in range(len(noise)):
        starts = matches.starts[view * cells : (view + 1) * cells + 1]
        mine = slice(int(starts[0]), int(starts[-1]))
        used, which, uses = matches.sources[mine].unique(return_inverse=True, return_counts=True)
        each = torch.arange(len(which) + 1, device=noise.device)
        fresh = seeds.of(view).normal(len(which), noise.shape[1]).to(noise)
        mean = scatter(fresh, each, which.int(), 1 / uses[which], len(used))
        parts = fresh + (samples[used] / uses.sqrt()[:, None] - mean)[which]
        sums.append(gather(parts, starts - starts[0], each[:-1].int(), matches.weights[mine]))
    return torch.stack(sums).view(*matches.shape, -1).permute(0, 3, 1, 2)
