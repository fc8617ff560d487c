"""Rotations and directions. Quaternions are always in wxyz order."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def rotation_matrices(wxyz: Float[Tensor, "n 4"]) -> Float[Tensor, "3 3 n"]:
    """From quaternions of any length. The splats come last, which keeps arithmetic on them contiguous."""
    w, x, y, z = wxyz.T.contiguous()
    two = 2 / (w * w + x * x + y * y + z * z).clamp(min=1e-30)
    x2, y2, z2 = two * x, two * y, two * z
    xx, yy, zz, xy, xz, yz, wx, wy, wz = x * x2, y * y2, z * z2, x * y2, x * z2, y * z2, w * x2, w * y2, w * z2
    entries = [1 - yy - zz, xy - wz, xz + wy, xy + wz, 1 - xx - zz, yz - wx, xz - wy, yz + wx, 1 - xx - yy]
    return torch.stack(entries).view(3, 3, -1)


def turning_z_to(normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n 4"]:
    """Rotations that lay the z axis along each unit normal, pointing either way."""
    x, y, z = torch.where(normals[:, 2:] < 0, -normals, normals).T
    return F.normalize(torch.stack([1 + z, -y, x, torch.zeros_like(z)], 1), dim=1)


def spiral(count: int) -> Float[Tensor, "count 3"]:
    """Evenly spread unit vectors."""
    index = torch.arange(count, dtype=torch.float64)
    y, angle = 1 - (2 * index + 1) / count, index * math.pi * (3 - math.sqrt(5))
    ring = (1 - y * y).sqrt()
    return torch.stack([ring * angle.cos(), y, ring * angle.sin()], 1).float()
