"""Camera files: INRIA's cameras.json, transforms.json, a COLMAP model, LLFF's poses and our own run file.

Lens distortion is dropped: splats are always drawn through a pinhole.
"""

import json
import math
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gs_syncnoise.formats import colmap
from gs_syncnoise.formats.llff import POSES, read_llff
from gs_syncnoise.formats.shots import Shot, pinholes, reading
from gs_syncnoise.formats.transforms import find_transforms, read_transforms
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.support.errors import InputError

RUN_FORMAT = "gs-syncnoise run"
RUN_VERSION = 1
_WANTED = "Give a cameras.json, a transforms.json or a COLMAP folder."


def load_cameras(path: str | PathLike[str]) -> Cameras:
    """Read the cameras in a file, or in a capture or trainer's folder, sorted by name."""
    source = locate(Path(path))
    with reading(source, _WANTED):
        return pinholes(sorted(_read(source), key=lambda shot: shot.name))


def _read(source: Path) -> list[Shot]:
    if source.is_dir():
        return colmap.shots_of(colmap.open_model(source))
    if source.suffix == ".npy":
        return read_llff(source)
    data = json.loads(source.read_bytes())
    if isinstance(data, list):
        return _from_list(data)
    if data.get("format") == RUN_FORMAT:
        if data["version"] > RUN_VERSION:
            raise ValueError("a newer gs-syncnoise wrote it, so upgrade")
        return _from_list(data["cameras"])
    return read_transforms(data, source.parent)


def is_run_file(source: Path) -> bool:
    """Of a source that has been read. Its cameras are in the frame of the scene that it was written with."""
    return (
        source.suffix == ".json"
        and isinstance(data := json.loads(source.read_bytes()), dict)
        and data.get("format") == RUN_FORMAT
    )


class Run(NamedTuple):
    path: Path
    record: dict[str, Any]


def run_beside(scene: Path, command: str | None = None) -> Run | None:
    """The run file that was written with a scene, by `command` if one is named."""
    record = (scene if scene.name else scene.absolute()).with_suffix(".json")
    with suppress(OSError, ValueError, KeyError, TypeError):  # Then it is some other program's file.
        run = json.loads(record.read_bytes())
        if run["format"] == RUN_FORMAT and run["cameras"] and command in (None, run.get("command", "edit")):
            return Run(record, run)
    return None


def cameras_beside(scene: Path, wanted: int) -> Path | None:
    """The cameras left with a scene: our run file, or cameras.json where the INRIA trainer and its forks put it.

    An earlier edit that kept to fewer than `wanted` of the views on offer, such as a preview, is passed over. So is
    one of a selection, whose views show little else.
    """
    if beside := run_beside(scene):
        record, run = beside
        held = len(run["cameras"])
        holds_all = "settings" in run and held < run["settings"].get("views", math.inf)
        if (held >= wanted or holds_all) and not run.get("selected"):
            return record
    folders = scene.absolute().parents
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


def locate(path: Path) -> Path:
    """The file, or the COLMAP model's folder, that `path` stands for."""
    if not path.is_dir():
        return path.parent if path.stem in ("cameras", "images") and path.suffix in (".bin", ".txt") else path
    if (path / "cameras.json").is_file():
        return path / "cameras.json"
    with reading(path, _WANTED):
        source = find_transforms(path) or colmap.find_model(path) or path / POSES
    if not source.exists():
        raise InputError(f"{path} holds no cameras.json, transforms.json or COLMAP images.bin or images.txt. {_WANTED}")
    return source


def _from_list(entries: list[dict[str, Any]]) -> list[Shot]:
    shots = []
    for index, entry in enumerate(entries):
        width, height = float(entry["width"]), float(entry["height"])
        intrinsics = (entry["fx"], entry["fy"], entry.get("cx", width / 2), entry.get("cy", height / 2))
        name = str(entry.get("img_name", f"view_{index:03d}"))
        shots.append(Shot(name, entry["rotation"], entry["position"], intrinsics, (width, height)))
    return shots
