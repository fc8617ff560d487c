"""The sample scene: a toy rabbit on a lawn, made of ellipsoids, so that its true depth is known. Up is -y."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.rotations import spiral, turning_z_to
from gs_syncnoise.scene.splats import Splats

Triple = tuple[float, float, float]
UP = torch.tensor([0.0, -1.0, 0.0])


@dataclass(frozen=True)
class Part:
    name: str
    place: Triple
    """Right, height and forward; the rabbit faces forward."""
    radii: Triple
    colour: Triple
    mottle: float = 0.06

    @property
    def centre(self) -> Tensor:
        return torch.tensor(self.place) * torch.tensor([1, -1, -1])


def _parts() -> list[Part]:
    fur, cream, pink, dark = (0.74, 0.58, 0.44), (0.95, 0.9, 0.82), (0.9, 0.56, 0.58), (0.07, 0.06, 0.06)
    parts = [
        Part("lawn", (0, -0.1, 0), (1.25, 0.12, 1.25), (0.37, 0.52, 0.26), 0.1),
        Part("rabbit", (0, 0.36, 0), (0.36, 0.4, 0.34), fur),
        Part("rabbit", (0, 0.33, 0.13), (0.25, 0.28, 0.24), cream, 0.04),
        Part("rabbit", (0, 0.88, 0.05), (0.28, 0.24, 0.25), fur),
        Part("rabbit", (0, 0.82, 0.22), (0.13, 0.1, 0.11), cream, 0.04),
        Part("rabbit", (0, 0.86, 0.32), (0.035, 0.026, 0.025), pink, 0),
        Part("rabbit", (0, 0.18, -0.37), (0.12, 0.12, 0.12), cream),
        Part("scarf", (0, 0.68, 0.02), (0.3, 0.06, 0.285), (0.2, 0.42, 0.72)),
        Part("stone", (-0.78, 0.03, -0.35), (0.2, 0.13, 0.16), (0.56, 0.56, 0.58), 0.2),
        Part("stone", (-0.62, 0.02, 0.62), (0.12, 0.08, 0.14), (0.62, 0.6, 0.56), 0.2),
        Part("stone", (0.45, 0.02, -0.78), (0.14, 0.09, 0.11), (0.5, 0.5, 0.53), 0.2),
    ]
    for side in (-1, 1):
        parts += [
            Part("rabbit", (0.14 * side, 1.25, 0.02), (0.085, 0.25, 0.055), fur),
            Part("rabbit", (0.14 * side, 1.26, 0.05), (0.05, 0.18, 0.035), pink, 0.04),
            Part("rabbit", (0.115 * side, 0.94, 0.255), (0.032, 0.038, 0.03), dark, 0),
            Part("rabbit", (0.33 * side, 0.44, 0.14), (0.09, 0.17, 0.1), fur),
            Part("rabbit", (0.22 * side, 0.08, 0.28), (0.12, 0.085, 0.2), cream, 0.04),
        ]
    for x, z, size in ((0.76, 0.3, 1.0), (0.88, -0.05, 0.65)):
        parts += [
            Part("mushroom", (x, 0.1 * size, z), (0.055 * size, 0.17 * size, 0.055 * size), cream, 0.04),
            Part("mushroom", (x, 0.26 * size, z), (0.17 * size, 0.08 * size, 0.17 * size), (0.82, 0.2, 0.14)),
        ]
    return parts


PARTS = _parts()


def trace(
    origins: Float[Tensor, "*rays 3"], rays: Float[Tensor, "*rays 3"], parts: Sequence[Part] = PARTS
) -> tuple[Float[Tensor, "*rays"], Int[Tensor, "*rays"]]:
    """How far along each ray the first surface lies (infinite for none), and its index in `parts`."""
    hits = []
    for part in parts:
        start, along = (origins - part.centre) / torch.tensor(part.radii), rays / torch.tensor(part.radii)
        a, b, c = along.square().sum(-1), (start * along).sum(-1), start.square().sum(-1) - 1
        distance = (-b - (b * b - a * c).sqrt()) / a
        hits.append(distance.where(distance > 0, math.inf))
    distance, part_index = torch.stack(hits, -1).min(-1)
    return distance, part_index


def true_depth(cameras: Cameras) -> Float[Tensor, "views 1 h w"]:
    """The exact depth at each pixel's centre; infinite where there is nothing."""
    return trace(cameras.positions[:, None, None].double(), cameras.rays().double())[0][:, None].float()


def sample_scene(spacing: float = 0.012) -> Splats:
    """The scene as flat splats about `spacing` apart, with light and shadow baked in."""
    generator = torch.Generator().manual_seed(0)
    pieces = []
    for part in PARTS:
        points, normals, gaps = _surface(part, spacing)
        colours = torch.tensor(part.colour) * (1 + part.mottle * _mottle(points, generator)) * _light(points, normals)
        scales = gaps[:, None] * torch.tensor([0.62, 0.62, 0.03])
        pieces.append(Splats.plain(points, turning_z_to(normals), scales, 0.97, colours.clamp(0, 1)))
    return Splats.join(*pieces)


def _surface(part: Part, spacing: float) -> tuple[Tensor, Tensor, Tensor]:
    """Points on the part that no other part encloses, their normals, and the gap around each."""
    radii = torch.tensor(part.radii)
    widest = float(radii.prod() / radii.min())
    sphere = spiral(int(4 * math.pi * widest / spacing**2 / 1.6) + 40)
    points, slopes = part.centre + sphere * radii, sphere / radii
    gaps = (4 * math.pi / len(sphere) * radii.prod() * slopes.norm(dim=1)).sqrt()
    reach = torch.stack([((points - other.centre) / torch.tensor(other.radii)).norm(dim=1) for other in PARTS])
    outside = (reach > 0.97).all(0) & (points @ UP > -0.16)  # As in a scan, the lawn has no underside.
    return points[outside], F.normalize(slopes[outside], dim=1), gaps[outside].clamp(min=0.8 * float(gaps.median()))


def _mottle(points: Tensor, generator: torch.Generator) -> Tensor:
    """Unit-variance texture at every scale from patches down to single splats."""
    waves = F.normalize(torch.randn(3, 48, generator=generator), dim=0) * torch.logspace(0.7, 2.4, 48)
    return (points @ waves + 7 * torch.rand(48, generator=generator)).sin().sum(1, keepdim=True) / math.sqrt(24)


def _light(points: Tensor, normals: Tensor) -> Tensor:
    """A warm, soft sun and a cool sky, each with its shadows."""

    def from_directions(directions: Tensor) -> Tensor:
        unblocked = trace((points + 0.004 * normals)[:, None], directions)[0].isinf()
        return ((normals @ directions.T).clamp(min=0) * unblocked).mean(1, keepdim=True)

    sun = from_directions(F.normalize(torch.tensor([-0.5, -0.8, -0.55]) + 0.13 * spiral(6), dim=1))
    sky = from_directions(spiral(28)[10:])
    return 0.34 + sun * torch.tensor([0.5, 0.46, 0.38]) + sky * torch.tensor([0.85, 0.9, 1.0])
