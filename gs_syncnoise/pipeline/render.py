"""Rendering a scene for people to look at."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch

from gs_syncnoise.pipeline.viewpoints import drawable_part, place_rig, seeing_given
from gs_syncnoise.raster.render import Frames, drawing_device, render
from gs_syncnoise.report.media import still_names, write_stills, write_video
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.devices import choose_device
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.files import check_outputs, staged
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.probes import sketch

Direction = tuple[float, float, float]
MAX_SIZE, MAX_VIEWS = 8192, 100_000


@torch.no_grad()
def render_views(
    splats: Splats,
    cameras: Cameras | None = None,
    *,
    size: int | None = None,
    views: int = 24,
    up: Direction | None = None,
    device: str | torch.device | None = None,
) -> Frames:
    """Colour, depth and alpha, on the CPU, from `cameras` or from a turntable of `views` views.

    `size` is the longer side; by default the cameras' own. Cameras of another shape than most are cropped to it.
    """
    scene, cameras = _prepare(splats, cameras, size, views, up, device, Progress())
    if (cameras.sizes != cameras.sizes[0]).any():
        cameras = cameras.uniform(int(cameras.sizes.amax(1).median()))
    return Frames.join([render(scene, camera).cpu() for camera in cameras])


@torch.no_grad()
def render_to_files(
    splats: Splats,
    out: Path,
    cameras: Cameras | None,
    *,
    size: int,
    views: int | None,
    up: Direction | None,
    depth: bool,
    device: str | None,
    overwrite: bool,
    progress: Progress,
) -> None:
    """Stills in the folder `out`, or the video `out`. One frame is in memory at a time."""
    video = out.suffix.lower() == ".mp4"
    if not video and (
        out.is_file() or out.suffix.lower() in (".png", ".jpg", ".jpeg", ".gif", ".mov", ".avi", ".webm")
    ):
        raise InputError(f"{out} is neither a folder nor an .mp4 file. Give --out a folder for stills, or FILE.mp4.")
    views = (120 if video else 24) if views is None else views
    scene, cameras = _prepare(splats, cameras, size, views, up, device, progress)
    if video:
        cameras = cameras.uniform(size, 2)  # H.264 needs even sides.
    names = still_names(cameras.names, depth)
    check_outputs([out] if video else [out / name for group in names for name in group], overwrite)

    with progress.stage("Rendering", len(cameras)) as tick, staged(out.parent if video else out, overwrite) as scratch:

        def frames() -> Iterator[Frames]:
            for camera in cameras:
                yield render(scene, camera).cpu()
                tick()

        if video:
            write_video(frames(), scratch / out.name, depth)
        else:
            write_stills(frames(), scratch, names)


def _prepare(
    splats: Splats,
    cameras: Cameras | None,
    size: int | None,
    views: int,
    up: Direction | None,
    device: str | torch.device | None,
    progress: Progress,
) -> tuple[Splats, Cameras]:
    if size is not None and not 2 <= size <= MAX_SIZE:
        raise InputError(f"--size {size} is out of range. Give 2 to {MAX_SIZE} pixels.")
    if not 1 <= views <= MAX_VIEWS:
        raise InputError(f"--views {views} is out of range. Give 1 to {MAX_VIEWS}.")
    if up is not None and not 0 < math.hypot(*up) < math.inf:
        raise InputError("--up needs a direction, such as 0 -1 0.")
    scene = drawable_part(splats, progress).to(drawing_device(choose_device(device), progress))
    if cameras is None:
        cameras = place_rig(sketch(scene), up, progress).turntable(views)
    else:
        seeing_given(sketch(scene), cameras, 1)
    return scene, cameras.resized(size) if size else cameras
