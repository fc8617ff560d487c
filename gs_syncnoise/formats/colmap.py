"""COLMAP models, text or binary, through pycolmap."""

import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gs_syncnoise.formats.shots import Points, Shot

_POINT = struct.Struct("<Q3d3BdQ")


def find_model(folder: Path) -> Path | None:
    """The model in or under `folder`. Of several fragments, the one with the most registered photos."""
    for pattern in ("", "sparse/", "sparse/*/", "colmap/sparse/", "colmap/sparse/*/", "[0-9]*/"):
        if lists := [*sorted(folder.glob(f"{pattern}images.bin")), *sorted(folder.glob(f"{pattern}images.txt"))]:
            return (lists[0] if len(lists) == 1 else max(lists, key=_registered)).parent
    return None


def _registered(images: Path) -> int:
    if images.suffix == ".txt":
        return len(_names_in_text(images))
    with images.open("rb") as file:
        return int.from_bytes(file.read(8), "little")


def _names_in_text(images: Path) -> dict[int, str]:
    """COLMAP's own reader cuts a name at its first space."""
    names = {}
    with images.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            if line.strip() and not line.startswith("#"):
                number, *_, name = line.split(maxsplit=9)
                names[int(number)] = name.strip()
                next(lines, None)  # The keypoints, if any.
    return names


def open_model(folder: Path) -> Any:
    import pycolmap

    model = pycolmap.Reconstruction(folder)
    if not (folder / "images.bin").exists():
        for number, name in _names_in_text(folder / "images.txt").items():
            model.images[number].name = name
    return model


def shots_of(model: Any) -> list[Shot]:
    shots = []
    for image in (model.images[number] for number in model.reg_image_ids()):
        pose = image.cam_from_world().inverse().matrix()
        shots.append(Shot(image.name, pose[:, :3], pose[:, 3], **lens_fields(image.camera)))
    return shots


def lens_fields(camera: Any) -> dict[str, Any]:
    """What a pycolmap camera says of a Shot."""
    if not camera.is_perspective():
        raise ValueError(f"its {camera.model_name} lens is not supported, so export perspective views")
    return {
        "intrinsics": (
            camera.focal_length_x,
            camera.focal_length_y,
            camera.principal_point_x,
            camera.principal_point_y,
        ),
        "size": (camera.width, camera.height),
        "lens": camera.model_name,
        "distortion": tuple(camera.params[camera.extra_params_idxs()].tolist()),
    }


def points_of(model: Any) -> Points:
    rows = {number: row for row, number in enumerate(model.points3D)}
    table = [(*point.xyz, *point.color, point.error) for point in model.points3D.values()]
    tracks = {
        image.name: torch.tensor([rows[seen.point3D_id] for seen in image.get_observation_points2D()], dtype=torch.long)
        for image in model.images.values()
    }
    return _points(table, tracks if any(map(len, tracks.values())) else None)


def loose_points(file: Path) -> Points:
    """A points3D.bin whose images.bin is gone, which pycolmap will not open. Its tracks name nothing."""
    data, at, table = file.read_bytes(), 8, []
    while at + _POINT.size <= len(data):
        _, *numbers, track = _POINT.unpack_from(data, at)
        table.append(tuple(numbers))
        at += _POINT.size + 8 * track
    if len(table) != int.from_bytes(data[:8], "little"):
        raise ValueError(f"its {file.name} is cut off")
    return _points(table, None)


def loose_cameras(file: Path) -> list[Any]:
    """Likewise for a cameras.bin."""
    import pycolmap

    with tempfile.TemporaryDirectory() as scratch:
        for name, content in (("cameras", file.read_bytes()), ("images", bytes(8)), ("points3D", bytes(8))):
            Path(scratch, f"{name}.bin").write_bytes(content)
        return list(pycolmap.Reconstruction(scratch).cameras.values())


def _points(table: list[tuple[float, ...]], tracks: dict[str, torch.Tensor] | None) -> Points:
    positions, colours, errors = torch.from_numpy(np.array(table, np.float32).reshape(-1, 7)).split([3, 3, 1], 1)
    return Points(positions, colours / 255 if colours.any() else None, errors[:, 0], tracks)
