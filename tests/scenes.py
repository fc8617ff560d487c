"""Generated scenes and cameras, and measures that several tests share."""

import math
from dataclasses import replace

import torch
from scipy.spatial.transform import Rotation

from gs_syncnoise.fitting.canvas import Canvas
from gs_syncnoise.raster.render import render
from gs_syncnoise.raster.surface import surface_depth
from gs_syncnoise.scene.cameras import Cameras, world_to_camera
from gs_syncnoise.scene.rotations import turning_z_to
from gs_syncnoise.scene.sample import PARTS, UP, trace
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.selection.edges import either_side
from gs_syncnoise.views.matches import Surfaces
from gs_syncnoise.views.settings import MatchSettings


def orbit(count, size, degrees=360, distance=3.0, height=1.6, start=0.0):
    """Views of the sample scene from an arc."""
    turn = start + torch.arange(count) * math.radians(degrees) / count
    eyes = torch.stack([distance * turn.sin(), torch.full((count,), -height), -distance * turn.cos()], 1)
    return Cameras.looking_at(eyes, torch.tensor([0, -0.6, 0]), UP, 50, size)


def unseen(size=96):
    """Views that no edit in the tests uses."""
    return orbit(5, size, distance=3.2, height=1.3, start=0.37)


def true_rows(splats, names=("rabbit", "scarf")):
    """Which of the sample scene's splats lie on its parts of these names."""
    off = torch.stack([((splats.means - part.centre) / torch.tensor(part.radii)).norm(dim=1) - 1 for part in PARTS])
    return torch.tensor([part.name in names for part in PARTS])[off.abs().argmin(0)]


def shown(splats, rows, cameras):
    """Where these splats make up more than half of a pixel."""
    return Canvas(splats, cameras).blend(rows.float()[:, None]) > 0.5


def true_mask(cameras, names=("rabbit", "scarf")):
    """Where the exact shapes of those parts show. Their splats are drawn about a pixel wider."""
    distance, part = trace(cameras.positions[:, None, None], cameras.rays())
    return (torch.tensor([each.name in names for each in PARTS])[part] & distance.isfinite())[:, None]


def surfaces_of(splats, cameras, **settings):
    return Surfaces(surface_depth(splats, cameras), cameras, MatchSettings(**settings))


def random_splats(count, degree=3, seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(3,), (4,), (3,), (), (3,), ((degree + 1) ** 2 - 1, 3)]
    means, wxyz, scales, opacities, dc, rest = (torch.randn(count, *shape, generator=generator) for shape in shapes)
    return Splats(0.4 * means, wxyz, 0.4 * scales - 1.8, opacities, 0.5 * dc, 0.1 * rest)


def room(size=(5.0, 4.0, 2.6), spacing=0.07):
    """Four walls, a floor, a ceiling, furniture, and floaters inside and far outside. Up is +z."""
    generator = torch.Generator().manual_seed(0)

    def box(low, high, colour):
        low, high = torch.tensor(low), torch.tensor(high)
        for axis in range(3):
            for end in (low, high):
                ticks = [torch.linspace(a, b, int((b - a) / spacing) + 2) for a, b in zip(low, high, strict=True)]
                ticks[axis] = end[axis, None]
                points = torch.cartesian_prod(*ticks)
                points += 0.003 * torch.randn(points.shape, generator=generator)
                shade = 0.8 + 0.1 * axis + 0.04 * torch.randn(len(points), 1, generator=generator)
                flat = spacing * torch.tensor([0.7, 0.7, 0.05]).expand_as(points)
                facing = turning_z_to(torch.eye(3)[axis].expand_as(points))
                yield Splats.plain(points, facing, flat, 0.95, torch.tensor(colour) * shade)

    x, y, _ = size
    boxes = [
        ((0.0, 0.0, 0.0), size, (0.7, 0.74, 0.68)),
        ((0.2, 0.2, 0.0), (2.2, 1.1, 0.8), (0.2, 0.3, 0.6)),
        ((0.45 * x, 0.45 * y, 0.0), (0.45 * x + 1.2, 0.45 * y + 0.8, 0.7), (0.5, 0.45, 0.2)),
        ((x - 0.6, y - 1.5, 0.0), (x - 0.1, y - 0.3, 1.9), (0.3, 0.5, 0.3)),
    ]
    places = torch.rand(150, 3, generator=generator) * torch.tensor(size)
    places[:40] = 15 * (places[:40] - 2)
    floaters = replace(random_splats(150, 0), means=places, log_scales=torch.full((150, 3), -3.3))
    return Splats.join(*(face for item in boxes for face in box(*item)), floaters)


def room_views(size=96):
    turn = torch.arange(6.0)
    eyes = torch.stack([2.5 + turn.cos(), 2 + 0.8 * turn.sin(), torch.full((6,), 1.5)], 1)
    return Cameras.looking_at(eyes, torch.tensor([2.5, 2, 1.2]), torch.eye(3)[2], 70, size)


class Move:
    """A random rotation, scaling and shift."""

    def __init__(self, seed):
        generator = torch.Generator().manual_seed(seed)
        self.rotation = Rotation.random(rng=seed)
        self.matrix = torch.tensor(self.rotation.as_matrix()).float()
        self.scale = 10 ** float(6 * torch.rand((), generator=generator) - 3)
        self.shift = 30 * torch.randn(3, generator=generator)

    def points(self, points):
        return self.scale * (points @ self.matrix.T + self.shift)

    def splats(self, splats):
        """The view-dependent bands are not turned."""
        turned = self.rotation * Rotation.from_quat(splats.wxyz, scalar_first=True)
        wxyz = torch.tensor(turned.as_quat(scalar_first=True)).float()
        return replace(
            splats, means=self.points(splats.means), wxyz=wxyz, log_scales=splats.log_scales + math.log(self.scale)
        )

    def cameras(self, cameras):
        poses = world_to_camera(cameras.axes @ self.matrix.T, self.points(cameras.positions))
        return replace(cameras, world_to_camera=poses, near=cameras.near * self.scale)


def capture_up(cameras):
    return torch.nn.functional.normalize(-cameras.axes[:, 1].mean(0), dim=0)


def degrees_between(first, second):
    first, second = torch.as_tensor(first), torch.as_tensor(second)
    return math.degrees(math.acos(min(1, float(first @ second / first.norm() / second.norm()))))


def tinted(splats, colour, rows=None):
    """The splats, or these rows of them, in shades of one colour."""
    shades = (splats.colours.mean(1, keepdim=True) * torch.tensor(colour)).clamp(0, 1)
    return splats.with_colours(shades if rows is None else shades.where(rows[:, None], splats.colours))


def red_share(splats, cameras):
    """The share of the scene's pixels in which red is half as much again as green and as blue."""
    frames = render(splats, cameras)
    red, others = frames.rgb[:, :1], frames.rgb[:, 1:].amax(1, keepdim=True)
    return float((red > 1.5 * others)[frames.alpha > 0.5].float().mean())


def leak_and_redness(before, after, masks, views):
    """The PSNR of the pixels more than 4 px outside the masks, and the share of those inside that are red."""
    outside = either_side(masks, 4)[:, 1:] > 0
    old, new = (render(splats, views).over(0) for splats in (before, after))
    red = new[:, :1] > 1.5 * new[:, 1:].amax(1, keepdim=True)
    return psnr(new.masked_select(outside), old.masked_select(outside)), float(red[masks].float().mean())


def psnr(first, second):
    return float(-10 * (first - second).square().mean().log10())


def same_bits(first, second):
    pairs = zip(first.tensors().values(), second.tensors().values(), strict=True)
    return all(torch.equal(a.contiguous().view(torch.int32), b.contiguous().view(torch.int32)) for a, b in pairs)
