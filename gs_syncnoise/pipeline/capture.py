"""From whatever `--data` names to photos with poses and points."""

from dataclasses import replace
from pathlib import Path

from gs_syncnoise.formats import video
from gs_syncnoise.formats.captures import Capture, read_capture
from gs_syncnoise.formats.photos import list_photos
from gs_syncnoise.formats.shots import pinholes
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress

FEWEST_VIEWS, MOST_VIEWS = 3, 50_000
FEWEST_POINTS = 50
_WANTED = "Give --data a capture's folder, a folder of photos, or a video."
_ADVICE = "Take sharp photos of a still, textured subject, moving between them so that each overlaps the next by most."


def prepare_capture(data: Path, size: int, scratch: Path, progress: Progress) -> Capture:
    """Structure from motion supplies the poses or the points where they are lacking."""
    if not data.exists():
        raise InputError(f"{data} does not exist. {_WANTED}")
    capture = (read_capture(data, size) if data.is_dir() else None) or _without_poses(data, scratch, progress)
    if missing := capture.missing:
        total = len(missing) + len(capture.shots)
        progress.warn(f"{len(missing)} of {total} photos are missing and are skipped, such as {missing[0]}.")
    _check_count(len(capture.shots), f"{data} has {len(capture.shots)} photos with poses")
    eyes = pinholes(capture.shots).positions
    if eyes.std(0).norm() <= 1e-4 * eyes.abs().max():
        raise InputError(
            f"The cameras of {data} stand in one place, or so far from the origin that a splat file cannot tell them "
            "apart. Move between photos; if the poses are geo-referenced, export them in a local frame."
        )
    if capture.points is None or len(capture.points) < FEWEST_POINTS:
        from gs_syncnoise.views.sfm import triangulate

        capture = replace(capture, points=(points := triangulate(capture.shots, progress)))
        progress.note(f"The capture has no points, so {len(points):,} were triangulated.")
    return capture


def _without_poses(data: Path, scratch: Path, progress: Progress) -> Capture:
    from gs_syncnoise.views.sfm import find_poses

    folder, photos = _photos_in(data)
    films = [
        file
        for file in ([data] if data.is_file() else sorted(data.glob("[!.]*")))
        if file.suffix.lower() in video.SUFFIXES
    ]
    if filmed := len(films) == 1 and len(photos) < FEWEST_VIEWS:
        with progress.stage("Reading the video"):
            video.extract_frames(films[0], scratch)
        folder, photos = scratch, list_photos(scratch, "*")
    if not photos:
        kinds = "JPEG, PNG, TIFF, WebP or BMP photos"
        found = "is not a video" if data.is_file() else f"holds {len(films)} videos, no poses and no {kinds}"
        raise InputError(f"{data} {found}. {_WANTED}")
    things = "frames" if filmed else "photos"
    _check_count(len(photos), f"{data} has {len(photos)} {things}")
    shots, points = find_poses(folder, photos, filmed, progress)
    registered = f"Structure from motion registered {len(shots)} of {len(photos)} {things}"
    if len(shots) < FEWEST_VIEWS or len(points) < FEWEST_POINTS:
        raise InputError(
            f"{registered} of {data}: too few of them show the same detail from different places. {_ADVICE}"
        )
    if len(shots) < 0.8 * len(photos):
        progress.warn(f"{registered}, so parts of the scene may be missing. {_ADVICE}")
    else:
        progress.note(f"{registered}.")
    return Capture(sorted(shots, key=lambda shot: shot.name), points)


def _photos_in(data: Path) -> tuple[Path, list[Path]]:
    for folder, pattern in ((data / "images", "**/*"), (data / "input", "**/*"), (data, "*")):
        if folder.is_dir() and (photos := list_photos(folder, pattern)):
            return folder, photos
    return data, []


def _check_count(count: int, fact: str) -> None:
    if count < FEWEST_VIEWS:
        raise InputError(f"{fact}, which is too few views. Training needs {FEWEST_VIEWS}, and does well from about 20.")
    if count > MOST_VIEWS:
        raise InputError(f"{fact}, and the limit is {MOST_VIEWS:,}. Leave some out.")
