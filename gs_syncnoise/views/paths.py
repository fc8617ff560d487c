"""New views along the way that a capture went."""

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from gs_syncnoise.scene.cameras import Cameras, world_to_camera

_MOST = 1000
_JUMP = 3
"""A step this many times the usual one may pass through an object, so no view is put on it."""


def views_between(cameras: Cameras, count: int) -> Cameras:
    """`count` views in order along a tour of two or more cameras. Each lies well between two of them."""
    cameras = cameras.spread(_MOST)
    order, steps = _tour(cameras)
    legs = (steps <= _JUMP * steps.median()).nonzero()[:, 0]
    places = (torch.arange(count, dtype=torch.float64) + 0.5) * len(legs) / count
    first, second = cameras[order[legs[places.long()]]], cameras[order[legs[places.long()] + 1]]
    share = (0.2 + 0.6 * places.frac())[:, None]
    start, end = (Rotation.from_matrix(side.axes.double().numpy()) for side in (first, second))
    axes = start * Rotation.from_rotvec((start.inv() * end).as_rotvec() * share.numpy())
    poses = world_to_camera(torch.from_numpy(axes.as_matrix()), first.positions.lerp(second.positions, share.float()))
    names = tuple(f"between_{index:03d}" for index in range(count))
    return Cameras(poses, first.intrinsics, first.sizes, names, cameras.near)


def _tour(cameras: Cameras) -> tuple[Tensor, Tensor]:
    """From the first camera to the nearest not yet visited, in place and direction, and the length of each step."""
    eyes = cameras.positions.double()
    poses = torch.cat([eyes / eyes.std(0).norm().clamp(min=1e-30), cameras.axes[:, 1:].flatten(1) / 2], 1)
    distance, order, steps = torch.cdist(poses, poses), [0], []
    for _ in range(len(cameras) - 1):
        distance[:, order[-1]] = torch.inf
        step, nearest = distance[order[-1]].min(0)
        order.append(int(nearest))
        steps.append(step)
    return torch.tensor(order), torch.stack(steps)
