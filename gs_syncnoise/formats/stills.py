"""Folders of rendered views, from this or any other program."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import ImageOps

from gs_syncnoise.formats.names import view_key
from gs_syncnoise.formats.photos import list_photos, open_photo, resampled
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.pictures import Pictures
from gs_syncnoise.support.progress import Progress


def natural_order(name: str) -> list[str | int]:
    """A sort key under which frame_2 comes before frame_10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]


def list_stills(folder: Path) -> list[Path]:
    """In natural order, and without the depth pictures that `render` puts among them."""
    files = [file for file in list_photos(folder, "*") if not file.stem.endswith(".depth")]
    if not files:
        raise InputError(f"{folder} holds no pictures. Give a splat file, or a folder of PNG or JPEG views.")
    return sorted(files, key=lambda file: natural_order(file.name))


def pair_names(
    first: Sequence[str], second: Sequence[str], sides: tuple[object, object], progress: Progress
) -> list[tuple[int, int]]:
    """Which views of two lists are the same: by name, or in order if no name is shared and the counts agree."""
    ours, theirs = (_keyed(names, side) for names, side in zip((first, second), sides, strict=True))
    pairs = [(index, theirs[key]) for key, index in ours.items() if key in theirs]
    if not pairs and len(ours) == len(theirs):
        progress.warn(f"No names are shared, so views are paired in order, such as {first[0]} with {second[0]}.")
        return [(index, index) for index in range(len(first))]
    if len(pairs) < min(len(ours), len(theirs)):  # Frames counted from 0 and from 1 would pair up wrongly.
        left = next(first[index] for key, index in ours.items() if key not in theirs)
        right = next(second[index] for key, index in theirs.items() if key not in ours)
        raise InputError(
            f"The {len(ours)} views of {sides[0]} cannot be paired with the {len(theirs)} of {sides[1]}: only the "
            f"first has {left}, and only the second has {right}. Give the same view the same name in both."
        )
    if len(ours) != len(theirs):
        progress.warn(f"Only {len(pairs)} views are in both {sides[0]} ({len(ours)}) and {sides[1]} ({len(theirs)}).")
    return pairs


def _keyed(names: Sequence[str], side: object) -> dict[str, int]:
    keys: dict[str, int] = {}
    for index, name in enumerate(names):
        if (other := keys.setdefault(view_key(name), index)) != index:
            raise InputError(f"{side} has both {names[other]} and {name}, which name one view. Remove one.")
    return keys


def shape_of(file: Path) -> tuple[int, int]:
    """Width and height, as a picture viewer shows it."""
    with open_photo(file) as image:
        return ImageOps.exif_transpose(image).size


def read_stills(files: Sequence[Path], size: tuple[int, int]) -> Pictures:
    """Over black, at one size. A picture of another shape is cropped to its middle, as cameras are."""
    pictures = torch.empty(len(files), 3, size[1], size[0])
    for index, file in enumerate(files):
        with open_photo(file) as opened:
            image = ImageOps.exif_transpose(opened)
            zoom = max(size[0] / image.width, size[1] / image.height)
            width, height = round(image.width * zoom), round(image.height * zoom)
            top, left = (height - size[1]) // 2, (width - size[0]) // 2
            pictures[index] = resampled(image, (width, height))[:3, top : top + size[1], left : left + size[0]] / 255
    return pictures
