"""Where a trainer may have moved a capture before training. Its .ply is then in another frame than its cameras.

A frame is a 4 x 4 similarity, from the world of the camera file to that of the .ply.
"""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gs_syncnoise.formats.shots import Points, reading
from gs_syncnoise.scene.cameras import Cameras

SAVED = "dataparser_transforms.json"
_APPLIED = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_APPLIED_ONCE = np.array([[0.0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
"""What nerfstudio turns a COLMAP world by, today and in its early releases."""
_MOST_SAVED = 8

Frames = Iterator[tuple[str, np.ndarray]]


def saved_frames(scene: Path | None, source: Path) -> Frames:
    """From nerfstudio's files in the folders above the scene and the cameras, and in the runs under those."""
    folders = [folder for path in (scene, source / "any") if path for folder in list(path.absolute().parents)[:4]]
    files = dict.fromkeys(
        file
        for pattern in (SAVED, f"outputs/*/*/*/{SAVED}")
        for folder in folders
        for file in sorted(folder.glob(pattern), reverse=True)
    )
    for file in islice(files, _MOST_SAVED):
        with reading(file, "Export it again, or remove it."):
            saved = json.loads(file.read_bytes())
            frame = np.diag([*[float(saved["scale"])] * 3, 1]) @ _square(saved["transform"])
        # It starts from COLMAP's world, which transforms.json has already left.
        for applied in _applied(source):
            yield f"nerfstudio's {SAVED}", frame @ np.linalg.inv(applied)


def _applied(source: Path) -> list[np.ndarray]:
    if source.suffix != ".json" or not isinstance(data := json.loads(source.read_bytes()), dict):
        return [np.eye(4)]
    if "applied_transform" not in data:
        return [np.eye(4), _APPLIED_ONCE]
    with reading(source, "Export it again."):
        return [np.diag([*[float(data.get("applied_scale", 1))] * 3, 1]) @ _square(data["applied_transform"])]


def _square(rows: list[list[float]]) -> np.ndarray:
    matrix = np.vstack([np.array(rows, float)[:3], [0, 0, 0, 1]])
    if not np.linalg.det(matrix) > 0:
        raise ValueError("its transform is not a rotation and a shift")
    return matrix


def default_frames(cameras: Cameras, points: Points | None) -> Frames:
    """What the trainers do by default, worked out again from the capture."""
    eyes, axes = cameras.positions.double().numpy(), cameras.axes.double().numpy()
    up = -axes[:, 1].mean(0)
    if len(cameras) < 3 or not np.linalg.norm(up) > 1e-6 or not eyes.std(0).any():
        return
    # Given COLMAP's own model, nerfstudio turns it first. Only points can tell these apart.
    for applied in (np.eye(3), *([_APPLIED[:3, :3], _APPLIED_ONCE[:3, :3]] if points else [])):
        turn = Rotation.align_vectors([0, 0, 1], applied @ up)[0].as_matrix() @ applied
        yield (
            "nerfstudio's default normalisation",
            _similarity(turn, eyes.mean(0), np.abs((eyes - eyes.mean(0)) @ turn.T).max()),
        )

    if points is not None:
        turn = Rotation.align_vectors([0, -1, 0], up)[0].as_matrix()
        eyes, forward, cloud = eyes @ turn.T, axes[:, 2] @ turn.T, points.positions.double().numpy() @ turn.T
        focus = np.median(eyes - (eyes * forward).sum(1, keepdims=True) * forward, 0)
        unit = np.median(np.linalg.norm(eyes - focus, axis=1))
        longest, middle = np.linalg.eigh(np.cov(cloud.T))[1].T[:0:-1]
        for first, second in ((1, 1), (1, -1), (-1, 1), (-1, -1)):  # An eigenvector's sign is a matter of chance.
            principal = np.stack([first * longest, second * middle, np.cross(first * longest, second * middle)])
            yield "gsplat's default normalisation", _similarity(principal @ turn, np.median(cloud, 0) @ turn, unit)


def _similarity(turn: np.ndarray, origin: np.ndarray, unit: float) -> np.ndarray:
    return np.vstack([np.column_stack([turn, -turn @ origin]) / unit, [0, 0, 0, 1]])
