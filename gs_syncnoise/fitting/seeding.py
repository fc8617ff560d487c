"""The splats that training starts from."""

import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from gs_syncnoise.formats.shots import Points
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.keypoints import Keypoints

_OPACITY = 0.4
_GRID = 48
_GAP = 1.5
"""A cell of that grid is bare if no point falls within this many cells of it."""
_WIDEST = 0.02
_SCATTERED = 20_000


def seed_splats(
    points: Points,
    views: Iterable[tuple[Cameras, Tensor, Keypoints]],
    limit: int,
    degree: int,
    generator: torch.Generator,
) -> Splats:
    """One for each SfM point, and more wherever a photo shows something that has none, such as a wall or the sky."""
    positions = points.positions
    colours = torch.full_like(positions, 0.5) if points.colours is None else points.colours
    eyes = []
    for camera, photo, seen in views:
        eyes.append(camera.positions)
        if len(seen):
            places, shades = _bare_places(camera, photo, seen, positions[len(points) :], generator)
            positions, colours = torch.cat([positions, places]), torch.cat([colours, shades])
    rows = torch.randperm(len(positions), generator=generator)[:limit].sort().values
    positions, colours = positions[rows], colours[rows]
    gaps = torch.from_numpy(KDTree(positions).query(positions, [2, 3, 4], workers=-1)[0]).mean(1).float()
    distances = torch.from_numpy(KDTree(torch.cat(eyes)).query(positions)[0]).float().clamp(min=1e-12)
    sizes = (0.7 * gaps).clamp(2e-4 * distances, _WIDEST * distances)
    wxyz = torch.randn(len(positions), 4, generator=generator)
    return Splats.plain(positions, F.normalize(wxyz), sizes[:, None].expand(-1, 3), _OPACITY, colours, degree)


def _bare_places(
    camera: Cameras, photo: Tensor, seen: Keypoints, earlier: Float[Tensor, "n 3"], generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Places and colours for the bare cells of a view, as far off as the farthest keypoints around them."""
    small = camera.resized(_GRID)
    cells = F.adaptive_avg_pool2d(photo, (small.height, small.width)).flatten(1).T
    centres = torch.cartesian_prod(torch.arange(small.height), torch.arange(small.width)).flip(1) + 0.5
    known = (seen.places + 1) / 2 * small.sizes
    (pixels,), (depths,) = small.project(earlier)
    taken = KDTree(torch.cat([known, pixels[depths > 0]]))
    bare = torch.from_numpy(taken.query(centres)[0] > _GAP) & (cells[:, 3:] > 0.5).all(1)
    nearest = torch.from_numpy(KDTree(known).query(centres, range(1, min(8, len(known)) + 1))[1])
    depth = seen.depths[nearest].amax(1) * (1 + 0.05 * torch.rand(len(centres), generator=generator))
    return small.unproject(depth.view(1, 1, small.height, -1)).view(-1, 3)[bare], cells[bare, :3]


def scattered_points(cameras: Cameras, generator: torch.Generator) -> Points:
    """For photos with too little texture to triangulate: random places around where the cameras look."""
    eyes, across = cameras.positions, torch.eye(3) - cameras.axes[:, 2, :, None] * cameras.axes[:, 2, None]
    spread = float(eyes.std(0, correction=0).norm())
    ahead = eyes.mean(0) + 4 * spread * cameras.axes[:, 2].mean(0)  # Decides where the lines of sight are parallel.
    focus = torch.linalg.solve(
        across.mean(0) + 1e-3 * torch.eye(3), (across @ eyes[..., None]).mean(0)[:, 0] + 1e-3 * ahead
    )
    half_view = float((cameras.sizes / cameras.intrinsics[:, :2]).median()) / 2
    reach = float((eyes - focus).norm(dim=1).median()) * math.sin(math.atan(half_view))
    return Points(focus + reach * (2 * torch.rand(_SCATTERED, 3, generator=generator) - 1))
