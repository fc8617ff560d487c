"""The names of scenes and stills. Apart from the writers, so that checking one does not import torch."""

import re
from collections.abc import Sequence
from pathlib import Path

from gs_syncnoise.support.errors import InputError


def check_suffix(path: Path) -> None:
    if path.suffix.lower() != ".ply" or path.name.lower().endswith(".compressed.ply"):
        raise InputError(f"{path}: scenes are written as uncompressed PLY. Give a name such as edited.ply.")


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
