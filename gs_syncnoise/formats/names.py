"""Which names a scene can be saved under. Apart from the writers, so that checking one does not import torch."""

from pathlib import Path

from gs_syncnoise.support.errors import InputError


def check_suffix(path: Path) -> None:
    if path.suffix.lower() != ".ply" or path.name.lower().endswith(".compressed.ply"):
        raise InputError(f"{path}: scenes are written as uncompressed PLY. Give a name such as edited.ply.")
