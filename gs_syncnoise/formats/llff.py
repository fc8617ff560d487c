"""LLFF's poses_bounds.npy."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gs_syncnoise.formats import colmap
from gs_syncnoise.formats.shots import Shot

POSES = "poses_bounds.npy"


def read_llff(file: Path) -> list[Shot]:
    """Rows follow the sorted photos, and are named by their number. The world is that of the COLMAP model."""
    table = np.load(file)
    if table.ndim != 2 or table.shape[1] != 17:
        raise ValueError(f"its shape is {table.shape}, not a row of 17 for each photo")
    shots = []
    for index, row in enumerate(table):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        rotation, intrinsics = np.stack([right, down, -back], 1), (focal, focal, width / 2, height / 2)
        shots.append(Shot(f"{index:0{max(3, len(str(len(table))))}d}", rotation, position, intrinsics, (width, height)))
    # The file drops the lens's distortion, which what is left of the model may still hold.
    if (lenses := file.parent / "sparse/0/cameras.bin").is_file():
        cameras = colmap.loose_cameras(lenses)
        if len(cameras) == 1 and all(shot.size == (cameras[0].width, cameras[0].height) for shot in shots):
            return [replace(shot, **colmap.lens_fields(cameras[0])) for shot in shots]
    return shots
