"""New splats for a shape that the edited views agree on, and that no colouring of the old surface explains.

Gradient descent only nudges splats that exist. A hat needs splats where there are none, so its volume is carved out
of free space: the places that nearly every view, looking through them, shows something new.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from gs_syncnoise.fitting.looks import as_recolouring
from gs_syncnoise.fitting.settings import ShapeSettings
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.pictures import Maps, Pictures
from gs_syncnoise.views.matches import Surfaces, nearest_views

_GRID = 128
"""Views are compared at about this size, and a voxel is about one of those pixels."""
_MAX_VOXELS = 128
_LEAST_VIEWS, _LEAST_VOXELS = 5, 60
_CONTRAST = 0.15
_PARTNERS = 23
"""Views asked whether a pixel is paint. Asking all would cost the square of their number."""


class _Witnesses:
    """What each view says of a place in space."""

    def __init__(
        self, seen: Pictures, edited: Pictures, sound: Maps, subject: Maps, surfaces: Surfaces, agreement: float
    ) -> None:
        cameras, self.agreement = surfaces.cameras, agreement
        self.cameras = cameras.resized(min(_GRID, max(cameras.width, cameras.height)))
        grid = (self.cameras.height, self.cameras.width)
        self.depth = F.interpolate(surfaces.depth[:, None], grid, mode="nearest-exact")
        self.tolerance, self.sound = surfaces.settings.depth_tolerance, sound.flatten(1).amax(1) > 0
        before, self.colours, weight = (F.adaptive_avg_pool2d(maps, grid) for maps in (seen, edited, sound))

        # New: far from what a plain recolouring gives, by the standard of the rest of its region.
        self.subject = (self.depth > 0) & (F.adaptive_avg_pool2d(subject, grid) > 0.5)
        solid, empty = (region & (weight > 0) for region in (self.subject, ~self.subject))
        plain, backdrop = (as_recolouring(before, self.colours, region.float()) for region in (solid, empty))
        # The rest may be recoloured in a way of its own, or take any part of the subject's new colour as a glow.
        change, full = self.colours - before, plain - before
        glow = full * ((change * full).sum(1, keepdim=True) / (full.square().sum(1, keepdim=True) + 1e-9)).clamp(0, 1)
        in_space = torch.minimum((self.colours - backdrop).norm(dim=1), (change - glow).norm(dim=1))
        self.new = torch.zeros_like(solid)
        for region, surprise in ((solid, (self.colours - plain).norm(dim=1)), (empty, in_space)):
            usual = float(surprise[:, None][region].median().nan_to_num(0))
            self.new |= region & (surprise[:, None] > max(_CONTRAST, 3 * usual))
        # Paint: other views see the same colour on the same surface.
        matches = surfaces.matches(grid, nearest_views(cameras)[:, :_PARTNERS])
        paint = (matches.from_others(self.colours) - self.colours).norm(dim=1, keepdim=True) < _CONTRAST
        self.unexplained = self.new & ~(paint & (matches.matched > 0))

    def verdict(self, points: Float[Tensor, "n 3"]) -> tuple[Bool[Tensor, " n"], Float[Tensor, "n 3"]]:
        """Whether something new stands at each point, and its mean colour."""
        seeing, new, unexplained = points.new_zeros(3, len(points))
        colours = torch.zeros_like(points)
        for view in self.sound.nonzero()[:, 0].tolist():
            pixels, depths = self.cameras[view].project(points)
            (u, v), z = pixels[0].T, depths[0]
            inside = (z > 0) & (u >= 0) & (u < self.cameras.width) & (v >= 0) & (v < self.cameras.height)
            at = (view, 0, v.where(inside, 0).long(), u.where(inside, 0).long())
            visible = inside & ((self.depth[at] == 0) | (z < self.depth[at]))
            seeing += visible
            new += (shows := visible & self.new[at])
            unexplained += visible & self.unexplained[at] & ((z - self.depth[at]).abs() > self.tolerance * z)
            colours += shows[:, None] * self.colours[view, :, at[2], at[3]].T
        agreed = (new >= self.agreement * seeing) & (unexplained >= (seeing / 3).clamp(min=_LEAST_VIEWS))
        return agreed, colours / new.clamp(min=1)[:, None]


def grow(
    seen: Pictures,
    edited: Pictures,
    sound: Maps,
    subject: Maps,
    surfaces: Surfaces,
    settings: ShapeSettings,
    degree: int,
) -> Splats | None:
    """Splats for the skin of each new shape that touches the subject, or None if there is none."""
    witnesses = _Witnesses(seen, edited, sound, subject, surfaces, settings.agreement)
    solid = witnesses.subject[:, 0]
    if not solid.any() or not witnesses.unexplained.any():
        return None
    distance = float(witnesses.depth[:, 0][solid].median())
    pixel = distance / float(witnesses.cameras.intrinsics[:, 0].median())
    surface = KDTree(witnesses.cameras.unproject(witnesses.depth)[solid].cpu())

    def gap(points: Tensor) -> Tensor:
        reach = settings.margin * distance
        return torch.from_numpy(surface.query(points.cpu(), eps=0.2, distance_upper_bound=reach, workers=-1)[0]).to(
            points
        )

    found = _search(witnesses, distance)
    found = found[gap(found).isfinite()]
    company = KDTree(found.cpu()).query_ball_point(found.cpu(), 5 * pixel, return_length=True)
    found = found[torch.from_numpy(company >= 20).to(found.device)]  # Chance agreements are scattered.
    if not len(found):
        return None

    low, high = found.amin(0) - 3 * pixel, found.amax(0) + 3 * pixel
    step = max(pixel, float((high - low).prod()) ** (1 / 3) / _MAX_VOXELS)
    ticks = (
        start + step * torch.arange(int((end - start) / step) + 1, device=low.device)
        for start, end in zip(low, high, strict=True)
    )
    voxels = torch.stack(torch.meshgrid(*ticks, indexing="ij"), -1)
    points = voxels.flatten(0, 2)
    agreed, colours = witnesses.verdict(points)
    gaps = torch.full_like(points[:, 0], torch.inf).index_put((agreed,), gap(points[agreed]))
    skin = _attached_skin(gaps.view(voxels.shape[:3]).cpu(), 3 * step).flatten().to(points.device)
    if not skin.any():
        return None
    points = points[skin]
    upright = points.new_tensor([1, 0, 0, 0]).repeat(len(points), 1)
    return Splats.plain(points, upright, torch.full_like(points, 0.45 * step), 0.9, colours[skin], degree)


def _search(witnesses: _Witnesses, distance: float) -> Float[Tensor, "n 3"]:
    """Agreed points along a sample of the rays that show something unexplained."""
    view, _, row, column = witnesses.unexplained.nonzero()[:: 1 + int(witnesses.unexplained.sum()) // 3000].T.cpu()
    depths = distance * torch.logspace(-0.4, 0.3, 96)[:, None, None]
    points = (witnesses.cameras.positions[view] + depths * witnesses.cameras.rays()[view, row, column]).flatten(0, 1)
    points = points.to(witnesses.depth)
    return points[witnesses.verdict(points)[0]]


def _attached_skin(gaps: Float[Tensor, "x y z"], touching: float) -> Bool[Tensor, "x y z"]:
    """The outer two layers of the bodies that come within `touching` of the old surface, and stand clear of it too."""
    bodies = ndimage.binary_opening(gaps.isfinite().numpy())
    labels = torch.from_numpy(ndimage.label(bodies)[0])
    attached = torch.isin(labels, labels[gaps < touching].unique()) & (labels > 0)
    clear = labels[gaps.isfinite() & (gaps > touching)].bincount(minlength=int(labels.max()) + 1)
    standing_out = clear[labels] >= _LEAST_VOXELS
    return attached & standing_out & ~torch.from_numpy(ndimage.binary_erosion(bodies, iterations=2))
