"""Which SfM points each view sees, where, and how far they can be trusted."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from gs_syncnoise.formats.shots import Points
from gs_syncnoise.scene.cameras import Cameras

_MOST_TRIED, _MOST_SEEN = 200_000, 40_000
"""A dense cloud, as from a depth sensor, is thinned to these, or every view would cost as much as all of it."""
_NEAREST = 8
_BEHIND = 1.08
_OFF_COLOUR = 0.35


@dataclass(frozen=True, eq=False)
class Keypoints:
    places: Float[Tensor, "seen 2"]
    """From -1 to 1 across the picture."""
    depths: Float[Tensor, " seen"]
    weights: Float[Tensor, " seen"]
    """They sum to 1."""

    def __len__(self) -> int:
        return len(self.depths)

    def to(self, device: torch.device) -> "Keypoints":
        return Keypoints(self.places.to(device), self.depths.to(device), self.weights.to(device))

    def read(self, maps: Float[Tensor, "1 c h w"]) -> Float[Tensor, "c seen"]:
        """The maps at the keypoints."""
        return F.grid_sample(maps, self.places[None, None], padding_mode="border", align_corners=False)[0, :, 0]


def keypoints(points: Points, camera: Cameras, photo: Float[Tensor, "c h w"]) -> Keypoints:
    """Those of the view's track or, where there are no tracks, those that nothing seems to hide.

    As in DS-NeRF, whose loss the paper takes, a point's weight is exp(-(error / mean error)^2).
    """
    tracked = points.tracks is not None and camera.names[0] in points.tracks
    rows = (
        points.tracks[camera.names[0]]
        if points.tracks and tracked
        else torch.arange(0, len(points), 1 + len(points) // _MOST_TRIED)
    )
    (pixels,), (depths,) = camera.project(points.positions[rows])
    places = 2 * pixels / camera.sizes - 1
    inside = (depths > camera.near) & (places.abs() < 1).all(1)
    inside = inside.nonzero()[:: 1 + int(inside.sum()) // _MOST_SEEN, 0]
    rows, seen = rows[inside], Keypoints(places[inside], depths[inside], depths[inside])
    kept = torch.ones_like(rows, dtype=torch.bool) if tracked else _unhidden(points, rows, seen, photo)
    weights = torch.ones(int(kept.sum()))
    if points.errors is not None and (typical := float(points.errors.mean())) > 0:
        weights = (-(points.errors[rows[kept]].clamp(0, 3 * typical) / typical).square()).exp()
    return Keypoints(seen.places[kept], seen.depths[kept], weights / weights.sum())


def _unhidden(points: Points, rows: Int[Tensor, " seen"], seen: Keypoints, photo: Tensor) -> Tensor:
    """A point is taken as hidden if the photo has another colour there, or if several points lie well before it."""
    kept = torch.ones_like(rows, dtype=torch.bool)
    if points.colours is not None:
        kept = (seen.read(photo[None, :3]).T - points.colours[rows]).norm(dim=1) < _OFF_COLOUR
    if len(rows) <= _NEAREST:
        return kept
    _, nearest = KDTree(seen.places).query(seen.places, _NEAREST + 1, workers=-1)
    in_front = _BEHIND * seen.depths[torch.from_numpy(nearest)] < seen.depths[:, None]
    return kept & (in_front.sum(1) < 2)
