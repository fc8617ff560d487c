"""The cameras of the real test captures. data/README.md describes the folder."""

from pathlib import Path

import numpy as np
import torch

from gs_syncnoise import load_cameras
from gs_syncnoise.scene.cameras import Cameras, world_to_camera


def capture_cameras(data: Path, name: str) -> Cameras:
    folder = data / "captures" / name
    if not (folder / "poses_bounds.npy").exists():
        return load_cameras(folder)
    # LLFF: the columns are down, right, back, position, and (height, width, focal length).
    down, right, back, position, lens = (
        torch.tensor(np.load(folder / "poses_bounds.npy")[:, :15]).view(-1, 3, 5).unbind(2)
    )
    height, width, focal = lens.float().T
    return Cameras(
        world_to_camera(torch.stack([right, down, -back], 1), position),
        torch.stack([focal, focal, width / 2, height / 2], 1),
        torch.stack([width, height], 1).long(),
        tuple(f"{index:03d}" for index in range(len(lens))),
    )


def capture_up(cameras: Cameras) -> torch.Tensor:
    return torch.nn.functional.normalize(-cameras.axes[:, 1].mean(0), dim=0)
