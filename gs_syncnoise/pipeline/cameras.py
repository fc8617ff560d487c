"""A camera file's cameras, in the frame of a scene."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import torch

from gs_syncnoise.formats.cameras import cameras_beside, is_run_file, load_cameras, locate
from gs_syncnoise.formats.captures import read_points
from gs_syncnoise.formats.frames import default_frames, saved_frames
from gs_syncnoise.formats.shots import Points
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.viewpoints import drawable_part
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError, SceneError
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.agreement import detail_seen, gap
from gs_syncnoise.views.probes import sketch
from gs_syncnoise.views.survey import survey

_FEWEST_POINTS, _WIDEST_GAP = 50, 0.05
_PLAUSIBLE, _HOPELESS = 0.3, 0.1
"""Shares of the detail that the best viewpoint shows."""
_CURE = (
    "so they are in another frame or belong to another scene. Give the right --cameras, put nerfstudio's "
    "dataparser_transforms.json beside the scene, or leave --cameras out to have views placed. If they are right, "
    "pass --trust-cameras."
)


@torch.no_grad()
def cameras_for(
    splats: Splats,
    path: str | PathLike[str],
    scene_path: str | PathLike[str] | None = None,
    *,
    any_views: bool = False,
    progress: Progress | None = None,
) -> Cameras:
    """Load cameras, check them against the scene, and move them into its frame if its trainer moved the capture.

    `scene_path` shows where to look for the trainer's files. With `any_views`, cameras that have no SfM points to
    prove them wrong are accepted even if they show little, as those of a fly-through may.
    """
    source, progress = locate(Path(path)), progress or Progress()
    cameras = load_cameras(source)
    if is_run_file(source):
        return cameras
    small, points = sketch(drawable_part(splats, Progress())), _usable(read_points(source))
    best = 1.0 if points else max(float(survey(small).probes.quality.max()), 1e-9)

    def misfit(frame: torch.Tensor) -> float:
        """Under 1 is a fit."""
        if points is None:
            return _PLAUSIBLE * best / max(detail_seen(small, cameras.moved(frame)), 1e-9)
        moved = points.positions.double() @ frame[:3, :3].T + frame[:3, 3]
        return gap(small, moved, cameras.moved(frame)) / _WIDEST_GAP

    as_given = misfit(torch.eye(4, dtype=torch.float64))
    if as_given > 0.4:  # Short of a clear fit, another frame may fit far better.
        saved = saved_frames(None if scene_path is None else Path(scene_path), source)
        # Without points, a frame that only brings far cameras closer would score too, so guessing needs more cause.
        guess = points or (
            source.name.startswith("transforms") and as_given > (_PLAUSIBLE / _HOPELESS if any_views else 1)
        )
        for frames in (saved, default_frames(cameras, points) if guess else ()):
            scored = [(misfit(frame := torch.from_numpy(matrix)), name, frame) for name, matrix in frames]
            score, name, frame = min(scored, key=lambda entry: entry[0], default=(torch.inf, "", torch.eye(4)))
            if score < min(1, as_given / 2):
                progress.note(f"The cameras were moved into the scene's frame, by {name}.")
                return cameras.moved(frame)
    if as_given < 1:
        return cameras
    if points:
        raise SceneError(f"the cameras' SfM points do not lie on the splats, {_CURE}")
    share = f"the cameras see {_PLAUSIBLE / as_given:.0%} of the detail that a good view does"
    if _PLAUSIBLE / as_given < _HOPELESS and not any_views:
        raise SceneError(f"{share}, {_CURE}")
    progress.warn(f"Check the views: {share}, and may be in another frame.")
    return cameras


def camera_source(scene: Path, given: Path | None, settings: EditSettings, progress: Progress) -> Path | None:
    """Where an edit of this file takes its cameras from. None if they are to be placed."""
    if given is None and settings.up is None and (given := cameras_beside(scene, settings.views)):
        progress.show(f"Using the cameras in {given}. To have views placed instead, give --up.")
    return given


def given_cameras(
    splats: Splats, source: Path | None, scene: Path | None, trust: bool, progress: Progress, any_views: bool = False
) -> Cameras | None:
    if source is None:
        return None
    return load_cameras(source) if trust else cameras_for(splats, source, scene, any_views=any_views, progress=progress)


@contextmanager
def naming(scene: Path | None, cameras: str | PathLike[str] | None) -> Iterator[None]:
    """Put the files' names on what the block finds wrong with their contents."""
    try:
        yield
    except SceneError as error:
        if scene is None:
            raise
        raise InputError(f"{scene}{f' with {cameras}' if cameras else ''}: {error}") from error


def _usable(points: Points | None) -> Points | None:
    points = points and points.finite()
    return points if points and len(points) >= _FEWEST_POINTS else None
