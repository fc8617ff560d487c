"""Which way is up in a scene that does not say. An editor trained on photographs needs upright pictures."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from gs_syncnoise.scene.rotations import rotation_matrices
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.views.survey import Survey

# What files use, with how much each counts for: COLMAP's first camera, generators and viewers, nerfstudio.
_CONVENTIONS = torch.tensor([[0.0, -1, 0], [0, 1, 0], [0, 0, 1]])
_CUSTOM = torch.tensor([1.0, 0.7, 0.7])


def find_up(splats: Splats, scene: Survey) -> Float[Tensor, " 3"]:
    """Floors, walls and edges give three axes. Weigh the evidence for each of their six directions."""
    splats = splats[(splats.means - scene.centre).norm(dim=1) < 3 * scene.radius]
    if len(splats) < 50:
        return _CONVENTIONS[0]
    points = (splats.means - scene.centre) / scene.radius
    normals, area, flatness = _surface(points, splats.opacities)
    lines, weights = _straight_lines(splats, normals, area * flatness)
    axes = _square_axes(lines, weights)
    candidates = torch.cat([axes, -axes, *([_CONVENTIONS] if scene.kind == "object" else [])])

    heights = points @ candidates.T
    bottom, top = heights.quantile(torch.tensor([0.01, 0.99]), dim=0)
    low = 1 - 2 * (area @ heights.clamp(bottom, top) - bottom) / (top - bottom).clamp(min=1e-6)  # 1: all at the bottom
    level = (area * flatness) @ ((normals @ candidates.T).abs() > 0.96).float()
    overhead = candidates @ scene.captured_from
    custom = (((candidates @ _CONVENTIONS.T - 0.8) / 0.2).clamp(min=0) * _CUSTOM).amax(1)

    if scene.kind == "surroundings":  # It stands on the ground, and was photographed from above that.
        score = level + 0.5 * low + overhead
    elif scene.kind == "room":  # The floor and ceiling are the largest faces, and the furniture is on the floor.
        score = level + 0.5 * low + 0.005 * custom
    elif scene.kind == "object":  # Unless it has a base, there is little to go on but the light and the custom.
        shade = scene.probes.brightness / scene.probes.brightness.mean().clamp(min=1e-6) - 1
        lit = candidates @ (shade @ scene.directions) / len(shade)
        cosines = candidates @ lines.T
        square = (_even_power(cosines, 16) + (1 - cosines.square()).clamp(min=0.1) ** 16) @ weights / weights.sum()
        score = 4 * level * low.clamp(min=0) + 0.2 * low + lit + 1.5 * square + 0.3 * custom
    else:  # Up is across the line of sight. Photographs are mostly wider than tall, and taken from a little above.
        spread = heights.clamp(-1.5, 1.5).std(0)
        score = level + 0.5 * low + overhead - spread / spread.mean() + 0.3 * custom - 10.0 * (overhead.abs() > 0.7)
    return candidates[score.argmax()]


def _surface(points: Tensor, opacities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From each point's neighbours: the normal, the share of all area that it stands for, and how flat it is there."""
    distances, neighbours = (torch.from_numpy(part) for part in KDTree(points).query(points, 16, workers=-1))
    patch = points[neighbours] - points[neighbours].mean(1, keepdim=True)
    variances, directions = torch.linalg.eigh(patch.mT @ patch)
    area = distances[:, -1].float().square()
    area = area.clamp(1e-12, float(area.quantile(0.8))) * opacities.sqrt() + 1e-20
    return directions[..., 0], area / area.sum(), 1 - (variances[:, 0] / variances[:, 1].clamp(min=1e-20)).clamp(0, 1)


def _straight_lines(splats: Splats, normals: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Directions that tend to be level or plumb, with weights: normals, and the length of needles along edges."""
    sizes, order = splats.scales.sort(1)
    longest = rotation_matrices(splats.wxyz).permute(2, 1, 0)[torch.arange(len(splats)), order[:, 2]]
    needle = (1 - sizes[:, 1] / sizes[:, 2].clamp(min=1e-20)).square() * splats.opacities.sqrt()
    return torch.cat([normals, longest]), torch.cat([weights, needle / splats.opacities.sqrt().sum().clamp(min=1e-9)])


def _square_axes(directions: Tensor, weights: Tensor) -> Float[Tensor, "3 3"]:
    """The three perpendicular axes, as rows, that the directions lie along most: a power iteration from many starts."""
    frames = torch.from_numpy(Rotation.random(12, rng=0).as_matrix()).float()
    for power in [3] * 12 + [15] * 12:
        cosines = frames @ directions.T
        left, _, right = torch.linalg.svd((weights * cosines * _even_power(cosines, power - 1)) @ directions)
        frames = left @ right
    return F.normalize(frames[(_even_power(frames @ directions.T, 16) @ weights).sum(1).argmax()], dim=1)


def _even_power(cosines: Tensor, power: int) -> Tensor:
    return cosines.square().clamp(min=1e-3).pow(power // 2)  # The floor keeps clear of slow, denormal numbers.
