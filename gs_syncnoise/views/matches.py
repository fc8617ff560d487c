"""Which cells of which views show the same point (Eq. 1, 2 and 4), and moving values along those matches."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from gs_syncnoise.cuda_ext import gather, match
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.support.pictures import Maps
from gs_syncnoise.views.settings import MatchSettings

MAX_PARTNERS = 80
"""A view is tested against at most this many others, so that cost grows in step with the number of views."""
_OUTLINE = 16
"""How many times the usual bend in depth makes an outline."""


@dataclass(frozen=True, eq=False)
class Matches:
    """Sparse rows over the cells of all views. A cell's first match is itself, and its weights sum to 1."""

    shape: tuple[int, int, int]
    """Views, and the rows and columns of cells in each."""
    starts: Int[Tensor, " cells+1"]
    sources: Int[Tensor, " matches"]
    weights: Float[Tensor, " matches"]

    @property
    def owners(self) -> Int[Tensor, " matches"]:
        """The cell that each match belongs to."""
        return torch.repeat_interleave(self.starts.diff())

    @property
    def matched(self) -> Maps:
        """1 where a cell is seen by another view."""
        return (self.starts.diff() > 1).float().view(self.shape)[:, None]

    def gather(self, maps: Float[Tensor, "views c h w"], weights: Tensor | None = None) -> Float[Tensor, "views c h w"]:
        """Each cell's weighted sum over its matches (Eq. 5)."""
        cells = maps.permute(0, 2, 3, 1).flatten(0, 2)
        sums = gather(cells, self.starts, self.sources, self.weights if weights is None else weights)
        return sums.view(*self.shape, -1).permute(0, 3, 1, 2)

    def from_others(self, maps: Float[Tensor, "views c h w"]) -> Float[Tensor, "views c h w"]:
        """The weighted mean of what other views hold for each cell; 0 where there are none."""
        weights = self.weights.index_fill(0, self.starts[:-1], 0)
        total = self.gather(torch.ones_like(maps[:, :1]), weights)
        return self.gather(maps, weights) / total.clamp(min=1e-30)

    def favouring(self, views: int, factor: float) -> Matches:
        """These matches, with those into the first `views` views counting `factor` times as much."""
        weights = self.weights * torch.where(self.sources < views * self.shape[1] * self.shape[2], factor, 1)
        totals = self.gather(weights.new_ones(self.shape)[:, None], weights).flatten()
        return replace(self, weights=weights / totals[self.owners])

    def pair_counts(self) -> Float[Tensor, "views views"]:
        """How many cells of the row's view the column's view sees."""
        views, cells = self.shape[0], self.shape[1] * self.shape[2]
        pairs = self.owners // cells * views + self.sources // cells
        return torch.bincount(pairs, minlength=views * views).view(views, views).float().cpu()


class Surfaces:
    """What a set of views sees: their depth, from which matches are made at any grid size."""

    def __init__(self, depth: Maps, cameras: Cameras, settings: MatchSettings) -> None:
        self.cameras, self.settings = cameras, settings
        self.depth = depth[:, 0]
        """From `surface_depth`; 0 where there is no surface."""
        self._reliable = depth.where(~_outlines(depth), 0)[:, 0]
        self.coarse = (max(cameras.height // 8, 1), max(cameras.width // 8, 1))

    def within(self, mask: Bool[Tensor, "views 1 h w"]) -> Surfaces:
        """The same surfaces, with nothing outside the mask left to match."""
        part = copy(self)
        part.depth, part._reliable = self.depth * mask[:, 0], self._reliable * mask[:, 0]
        return part

    def matches(self, grid: tuple[int, int], partners: Int[Tensor, "views slots"] | None = None) -> Matches:
        """Matches between grids of cells. `partners` lists the other views to test for each, padded with -1."""
        partners = nearest_views(self.cameras) if partners is None else partners
        rows = match(
            self._reliable,
            partners.int().to(self.depth.device),
            _transfers(self.cameras, partners).to(self.depth),
            *grid,
            self.settings.depth_tolerance,
            self.settings.cycle_tolerance * max(self.depth.shape[1:]),
            self.settings.sharpness,
        )
        return Matches((len(self.depth), *grid), *rows)

    def pixel_matches(self, partners: Int[Tensor, "views slots"]) -> Matches:
        return self.matches((self.cameras.height, self.cameras.width), partners)

    def overlap(self) -> Float[Tensor, "views views"]:
        """The share of the row's surface that the column's view sees too; 0 on the diagonal."""
        counts = self.matches(self.coarse).pair_counts().fill_diagonal_(0)
        return counts / self._surface_cells().clamp(min=1)[:, None]

    def matched_share(self) -> float:
        """The share of all surface that at least one other view sees."""
        return float(self.matches(self.coarse).matched.sum()) / max(float(self._surface_cells().sum()), 1)

    def _surface_cells(self) -> Float[Tensor, " views"]:
        return (F.interpolate(self.depth[:, None], self.coarse, mode="nearest-exact") > 0).sum((1, 2, 3)).float().cpu()


def _outlines(depth: Maps) -> Bool[Tensor, "views 1 h w"]:
    """Splats spill over an outline by a pixel or so, and there the depth is that of the wrong side.

    An outline is a bend far sharper than is usual in its view, so that a rough scan keeps its foliage.
    """
    padded = F.pad(depth, (1, 1, 1, 1), mode="replicate")
    bend = torch.maximum(padded.diff(2, -1)[..., 1:-1, :].abs(), padded.diff(2, -2)[..., 1:-1].abs()) / depth
    usual = bend.where(depth > 0, torch.nan).flatten(1).nanmedian(1).values.nan_to_num(0).clamp(min=1e-4)
    return bend > _OUTLINE * usual.view(-1, 1, 1, 1)


def nearest_views(cameras: Cameras) -> Int[Tensor, "views slots"]:
    """For each view, the others that stand nearest to it."""
    distance = torch.cdist(cameras.positions.double(), cameras.positions.double()).fill_diagonal_(torch.inf)
    return distance.topk(min(len(cameras) - 1, MAX_PARTNERS), largest=False).indices


def _transfers(cameras: Cameras, partners: Tensor) -> Float[Tensor, "views slots 2 3 4"]:
    """Matrices that take (u z, v z, z, 1) to each partner and back. The world cancels out in double precision."""
    lens = torch.eye(4, dtype=torch.float64).repeat(len(cameras), 1, 1)
    lens[:, [0, 1, 0, 1], [0, 1, 2, 2]] = cameras.intrinsics.double()
    to_pixels = lens @ cameras.world_to_camera.double()
    to_world = to_pixels.inverse()
    return torch.stack([to_pixels[partners] @ to_world[:, None], to_pixels[:, None] @ to_world[partners]], 2)[
        ..., :3, :
    ]
