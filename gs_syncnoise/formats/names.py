"""The names of scenes and stills. Apart from the writers, so that checking one does not import torch."""

import re
from collections.abc import Sequence
from pathlib import Path

from gs_syncnoise.support.errors import InputError

WRITTEN = (".compressed.ply", ".ply", ".splat", ".spz")


def format_of(path: Path) -> str:
    """The ending that says how a scene of this name is written."""
    for ending in WRITTEN:
        if path.name.lower().endswith(ending):
            return ending
    raise InputError(f"{path}: scenes are written as {', '.join(WRITTEN)}. Give a name such as edited.ply.")


def scene_file(path: Path) -> Path:
    """The file to read for a scene, which for a SOG folder is its meta.json."""
    if not path.is_dir():
        return path
    if (path / "meta.json").is_file():
        return path / "meta.json"
    meant = splats_near(path / "any")
    raise InputError(f"{path} is a folder. {f'You probably meant {meant}.' if meant else 'Give a splat file.'}")


def is_stills(path: Path) -> bool:
    """Whether this is a folder of pictures, and not a SOG scene's folder of textures."""
    return path.is_dir() and not ((path / "meta.json").is_file() and any(path.glob("means_l.*")))


def splats_near(file: Path) -> Path | None:
    """A trainer's last output in the folder of a file that was given in its place."""
    for pattern in ("point_cloud/iteration_*/point_cloud.ply", "ply/point_cloud_*.ply", "splat.ply"):
        if found := [other for other in file.parent.glob(pattern) if other != file]:
            return max(found, key=lambda other: (len(str(other)), other))  # The highest step.
    return None


def still_stems(cameras: Sequence[str]) -> list[str]:
    """A file name for each view. Camera names come from users' files, so they are made safe and distinct."""
    taken: set[str] = set()
    stems = []
    for index, camera in enumerate(cameras):
        stem = (
            re.sub(r"[^\w .-]+", "_", re.sub(r"(?i)\.(jpe?g|png|webp|tiff?)$", "", camera)).strip(". ")[:60] or "view"
        )
        while stem.casefold() in taken:
            stem = f"{stem}_{index}"
        taken |= {stem.casefold(), f"{stem}.depth".casefold()}
        stems.append(stem)
    return stems


def view_key(name: str) -> str:
    """What a view and the pictures of it have in common, whatever their case and endings."""
    return re.sub(r"(\.(jpe?g|png|webp|tiff?|bmp)|[._ -]mask)+$", "", name.casefold())
