"""Pinhole cameras. OpenCV axes (x right, y down, z forward); the first pixel's centre is (0.5, 0.5)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Cameras:
    """A list of cameras, kept on the CPU. A single camera is a list of one."""

    world_to_camera: Float[Tensor, "views 4 4"]
    intrinsics: Float[Tensor, "views 4"]
    """fx, fy, cx and cy, in pixels."""
    sizes: Int[Tensor, "views 2"]
    """Width and height."""
    names: tuple[str, ...]
    near: float = 0.01
    """Splats whose centre is nearer than this are not drawn."""

    @staticmethod
    def looking_at(eyes: Tensor, targets: Tensor, up: Tensor, degrees: float, size: int = 512) -> Cameras:
        """Square, upright views from `eyes`, with this field of view."""
        forward = F.normalize(targets - eyes, dim=-1, eps=1e-30)
        right = torch.linalg.cross(forward, up.expand_as(forward))
        any_side = torch.linalg.cross(forward, torch.eye(3)[forward.abs().argmin(-1)])
        right = F.normalize(torch.where(right.norm(dim=-1, keepdim=True) > 1e-4, right, any_side), dim=-1)
        rotation = torch.stack([right, torch.linalg.cross(forward, right), forward], 1)
        focal = size / 2 / math.tan(math.radians(degrees) / 2)
        count = len(eyes)
        return Cameras(
            world_to_camera(rotation, eyes),
            torch.tensor([focal, focal, size / 2, size / 2]).repeat(count, 1),
            torch.full((count, 2), size),
            tuple(f"view_{index:03d}" for index in range(count)),
            near=0.01 * float((targets - eyes).norm(dim=-1).median()),
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Cameras({len(self)} views)"

    def __getitem__(self, which: int | slice | Sequence[int] | Tensor) -> Cameras:
        rows = torch.arange(len(self))[which.cpu() if isinstance(which, Tensor) else which].reshape(-1)
        names = tuple(self.names[row] for row in rows.tolist())
        return Cameras(self.world_to_camera[rows], self.intrinsics[rows], self.sizes[rows], names, self.near)

    def __iter__(self) -> Iterator[Cameras]:
        return (self[index] for index in range(len(self)))

    @property
    def width(self) -> int:
        return self._common_size()[0]

    @property
    def height(self) -> int:
        return self._common_size()[1]

    def _common_size(self) -> list[int]:
        if (self.sizes != self.sizes[0]).any():
            raise ValueError("These cameras differ in size; call uniform() first.")
        return self.sizes[0].tolist()

    @property
    def axes(self) -> Float[Tensor, "views 3 3"]:
        """Each camera's right, down and forward directions in the world, as rows."""
        return self.world_to_camera[:, :3, :3]

    @property
    def positions(self) -> Float[Tensor, "views 3"]:
        return -(self.axes * self.world_to_camera[:, :3, 3:]).sum(1)

    @property
    def up(self) -> Float[Tensor, " 3"]:
        """The direction that their horizons are square to, or failing that the mean of their own ups."""
        rights, mean = self.axes[:, 0].double(), -self.axes[:, 1].double().mean(0)
        return F.normalize(torch.linalg.solve(rights.T @ rights / len(self) + 0.02 * torch.eye(3), mean), dim=0).float()

    def spread(self, most: int) -> Cameras:
        return self[spread(len(self), most)]

    def resized(self, longer_side: int) -> Cameras:
        """The same views at another resolution, each in its own shape."""
        sizes = (self.sizes * longer_side / self.sizes.amax(1, keepdim=True)).round().long().clamp(min=1)
        return replace(self, intrinsics=self.intrinsics * (sizes / self.sizes).repeat(1, 2), sizes=sizes)

    def uniform(self, longer_side: int, multiple: int = 1) -> Cameras:
        """One size for all, with sides that are multiples of `multiple`. Views of another shape are cropped."""
        shape = (self.sizes / self.sizes.amax(1, keepdim=True)).median(0).values
        size = (shape / shape.max() * longer_side / multiple).round().long().clamp(min=1) * multiple
        zoom = (size / self.sizes).amax(1, keepdim=True)
        centre = (self.intrinsics[:, 2:] - self.sizes / 2) * zoom + size / 2
        intrinsics = torch.cat([self.intrinsics[:, :2] * zoom, centre], 1)
        return replace(self, intrinsics=intrinsics, sizes=size.repeat(len(self), 1))

    def moved(self, similarity: Float[Tensor, "4 4"]) -> Cameras:
        """The same views of a world that was turned, scaled and shifted by this matrix."""
        linear = similarity[:3, :3].double()
        scale = float(linear.det()) ** (1 / 3)
        positions = self.positions.double() @ linear.T + similarity[:3, 3]
        poses = world_to_camera(self.axes.double() @ linear.T / scale, positions)
        return replace(self, world_to_camera=poses, near=self.near * scale)

    def project(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "views n 2"], Float[Tensor, "views n"]]:
        """Where world points fall in each view, in pixels, and their depths."""
        pose, lens = self.world_to_camera.to(points), self.intrinsics.to(points)[:, None]
        local = points @ pose[:, :3, :3].mT + pose[:, None, :3, 3]
        return local[..., :2] / local[..., 2:] * lens[..., :2] + lens[..., 2:], local[..., 2]

    def rays(self) -> Float[Tensor, "views h w 3"]:
        """Through each pixel's centre, scaled so that position + depth * ray is the point seen."""
        pixels = torch.stack(torch.meshgrid(torch.arange(self.width), torch.arange(self.height), indexing="xy"), -1)
        lens = self.intrinsics[:, None, None]
        return F.pad((pixels + 0.5 - lens[..., 2:]) / lens[..., :2], (0, 1), value=1) @ self.axes[:, None]

    def unproject(self, depth: Float[Tensor, "views 1 h w"]) -> Float[Tensor, "views h w 3"]:
        return self.positions.to(depth)[:, None, None] + self.rays().to(depth) * depth[:, 0, :, :, None]


def spread(count: int, most: int) -> list[int]:
    """At most this many of `count` indices, evenly spaced."""
    return [index * count // min(count, most) for index in range(min(count, most))]


def world_to_camera(axes: Float[Tensor, "views 3 3"], positions: Float[Tensor, "views 3"]) -> Tensor:
    """Poses from each camera's right, down and forward directions (rows) and its position."""
    poses = torch.eye(4).repeat(len(axes), 1, 1)
    poses[:, :3, :3] = axes
    poses[:, :3, 3:] = -axes.double() @ positions.double()[..., None]
    return poses
