"""Camera files: INRIA's cameras.json, transforms.json, a COLMAP model and our own run file.

Lens distortion is dropped: splats are always drawn through a pinhole.
"""

import json
import math
from contextlib import suppress
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from gs_syncnoise.scene.cameras import Cameras, world_to_camera
from gs_syncnoise.support.errors import InputError, first_line

RUN_FORMAT = "gs-syncnoise run"
RUN_VERSION = 1
_WANTED = "Give a cameras.json, a transforms.json or a COLMAP folder."


class _View(NamedTuple):
    name: str
    rotation: Any
    """Camera to world, OpenCV axes."""
    position: Any
    intrinsics: tuple[float, float, float, float]
    size: tuple[float, float]


def load_cameras(path: str | PathLike[str]) -> Cameras:
    """Read the cameras in a file, or in a capture or trainer's folder, sorted by name."""
    source = _locate(Path(path))
    try:
        if source.is_dir():
            return _assemble(_from_colmap(source))
        data = json.loads(source.read_bytes())
        if isinstance(data, list):
            return _assemble(_from_list(data))
        if data.get("format") == RUN_FORMAT:
            if data["version"] > RUN_VERSION:
                raise ValueError("a newer gs-syncnoise wrote it, so upgrade")
            return _assemble(_from_list(data["cameras"]))
        return _assemble(_from_transforms(data, source.parent))
    except OSError as error:
        raise InputError(f"{error.filename or source} cannot be read: {error.strerror}. {_WANTED}") from error
    except KeyError as error:
        raise InputError(f"{source} has no {error} entry. {_WANTED}") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RuntimeError) as error:
        raise InputError(f"{source} holds no usable cameras: {first_line(error)}. {_WANTED}") from error


def cameras_beside(scene: Path, wanted: int) -> Path | None:
    """The cameras left with a scene: our run file, or cameras.json where the INRIA trainer and its forks put it.

    An earlier edit that used fewer than `wanted` views, such as a preview, is passed over.
    """
    record, folders = scene.with_suffix(".json"), scene.absolute().parents
    with suppress(OSError, ValueError, KeyError, TypeError):  # Then it is some other program's file.
        run = json.loads(record.read_bytes())
        if run["format"] == RUN_FORMAT and len(run["cameras"]) >= wanted:
            return record
    if len(folders) > 2 and folders[0].name.startswith("iteration_") and folders[1].name == "point_cloud":
        return found if (found := folders[2] / "cameras.json").is_file() else None
    return None


def camera_records(cameras: Cameras) -> list[dict[str, Any]]:
    """The entries of INRIA's cameras.json, with the principal point added."""
    return [
        {
            "id": index,
            "img_name": camera.names[0],
            "width": camera.width,
            "height": camera.height,
            "position": camera.positions[0].tolist(),
            "rotation": camera.axes[0].T.tolist(),
            **dict(zip(("fx", "fy", "cx", "cy"), camera.intrinsics[0].tolist(), strict=True)),
        }
        for index, camera in enumerate(cameras)
    ]


def _locate(path: Path) -> Path:
    """The JSON file or the COLMAP model's folder that `path` stands for."""
    if not path.is_dir():
        return path.parent if path.stem in ("cameras", "images") and path.suffix in (".bin", ".txt") else path
    for name in ("cameras.json", "transforms.json", "transforms_train.json"):
        if (path / name).is_file():
            return path / name
    for pattern in ("", "sparse/", "sparse/*/", "colmap/sparse/*/", "[0-9]*/"):
        if models := [*path.glob(f"{pattern}images.bin"), *path.glob(f"{pattern}images.txt")]:
            return max(models, key=lambda file: file.stat().st_size).parent
    raise InputError(f"{path} holds no cameras.json, transforms.json or COLMAP images.bin or images.txt. {_WANTED}")


def _from_list(entries: list[dict[str, Any]]) -> list[_View]:
    views = []
    for index, entry in enumerate(entries):
        width, height = float(entry["width"]), float(entry["height"])
        intrinsics = (entry["fx"], entry["fy"], entry.get("cx", width / 2), entry.get("cy", height / 2))
        name = str(entry.get("img_name", f"view_{index:03d}"))
        views.append(_View(name, entry["rotation"], entry["position"], intrinsics, (width, height)))
    return views


def _from_transforms(data: dict[str, Any], folder: Path) -> list[_View]:
    views = []
    for index, frame in enumerate(data["frames"]):
        entry = frame | data  # As in nerfstudio, the top level wins.
        name = PureWindowsPath(entry.get("file_path", f"view_{index:03d}"))  # Splits at either kind of slash.
        if "w" in entry:
            width, height = float(entry["w"]), float(entry["h"])
        else:
            with Image.open(folder / (name.as_posix() + ("" if name.suffix else ".png"))) as image:
                width, height = image.size
        fx = entry["fl_x"] if "fl_x" in entry else width / 2 / math.tan(entry["camera_angle_x"] / 2)
        intrinsics = (fx, entry.get("fl_y", fx), entry.get("cx", width / 2), entry.get("cy", height / 2))
        pose = np.array(entry["transform_matrix"], float)
        views.append(_View(name.name, pose[:3, :3] * [1, -1, -1], pose[:3, 3], intrinsics, (width, height)))
    return views


def _from_colmap(folder: Path) -> list[_View]:
    import pycolmap

    model = pycolmap.Reconstruction(folder)
    views = []
    for image in model.images.values():
        lens, pose = image.camera, image.cam_from_world().inverse().matrix()
        intrinsics = (lens.focal_length_x, lens.focal_length_y, lens.principal_point_x, lens.principal_point_y)
        views.append(_View(image.name, pose[:, :3], pose[:, 3], intrinsics, (lens.width, lens.height)))
    return views


def _assemble(views: list[_View]) -> Cameras:
    if not views:
        raise ValueError("the list is empty")
    names, *numbers = zip(*sorted(views, key=lambda view: view.name), strict=True)
    rotations, positions, intrinsics, sizes = (torch.from_numpy(np.array(column, float)) for column in numbers)
    axes = torch.nn.functional.normalize(rotations.mT, dim=2)  # Some exporters leave the scene's scale in the pose.
    rigid = ((axes @ axes.mT - torch.eye(3)).abs().amax((1, 2)) < 0.01) & (axes.det() > 0)
    finite = torch.cat([positions, intrinsics, sizes], 1).isfinite().all(1)
    sound = rigid & finite & (intrinsics[:, :2] > 0).all(1) & (sizes >= 1).all(1)
    if not sound.all():
        raise ValueError(f"camera {names[int(sound.int().argmin())]} has an impossible pose, focal length or size")
    near = 0.002 * float(positions.std(0, correction=0).norm()) or Cameras.near  # Scenes have no unit.
    return Cameras(world_to_camera(axes, positions), intrinsics.float(), sizes.round().long(), names, near)
