"""transforms.json as nerfstudio, instant-ngp and Blender exporters write it."""

import math
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from gs_syncnoise.formats.shots import Shot

_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
_PERSPECTIVE = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "PERSPECTIVE")


def find_transforms(folder: Path) -> Path | None:
    files = (folder / name for name in ("transforms.json", "transforms_train.json"))
    return next(filter(Path.is_file, files), None)


def named_file(folder: Path, name: str) -> Path:
    """A path that the file gives, with either kind of slash."""
    return folder / PureWindowsPath(name).as_posix()


def read_transforms(data: dict[str, Any], folder: Path) -> list[Shot]:
    entries = [frame | data for frame in data["frames"]]  # As in nerfstudio, the top level wins.
    paths = [named_file(folder, entry.get("file_path", f"view_{index:03d}")) for index, entry in enumerate(entries)]
    photos = [path if path.suffix[1:2].isalpha() else path.with_name(f"{path.name}.png") for path in paths]
    names = [path.name for path in paths]
    if len(set(names)) < len(names):  # A rig's cameras number their photos alike, each in its own folder.
        names = [f"{path.parent.name}/{path.name}" for path in paths]
    shots = []
    for entry, name, photo in zip(entries, names, photos, strict=True):
        if "w" in entry:
            width, height = float(entry["w"]), float(entry["h"])
        else:  # Then all are of one size, so any will do for a picture that is missing.
            with Image.open(next(filter(Path.is_file, [photo, *photos]), photo)) as image:
                width, height = image.size
        fx = entry["fl_x"] if "fl_x" in entry else width / 2 / math.tan(entry["camera_angle_x"] / 2)
        intrinsics = (fx, entry.get("fl_y", fx), entry.get("cx", width / 2), entry.get("cy", height / 2))
        pose = np.array(entry["transform_matrix"], float)
        rotation, position = pose[:3, :3] * [1, -1, -1], pose[:3, 3]
        shots.append(Shot(name, rotation, position, intrinsics, (width, height), *_lens(entry), photo))
    return shots


def _lens(entry: dict[str, Any]) -> tuple[str, tuple[float, ...]]:
    """The COLMAP model that matches. A lens that has none keeps a name that `develop` will refuse."""
    k1, k2, k3, k4, p1, p2 = map(float, entry.get("distortion_params") or (entry.get(term) or 0 for term in _TERMS))
    model = str(entry.get("camera_model") or "OPENCV").upper()
    if model == "OPENCV_FISHEYE" or entry.get("is_fisheye"):
        return "OPENCV_FISHEYE", (k1, k2, k3, k4)
    if model not in _PERSPECTIVE:
        return f"{model} (in transforms.json)", ()
    if model == "FULL_OPENCV":
        return model, (k1, k2, p1, p2, k3, k4, float(entry.get("k5", 0)), float(entry.get("k6", 0)))
    return (f"{model} with k4", ()) if k4 else ("FULL_OPENCV", (k1, k2, p1, p2, k3, 0, 0, 0))
