"""A capture: photos, with whatever poses and points came with them."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
import torch
from plyfile import PlyData, PlyParseError

from gs_syncnoise.formats import colmap
from gs_syncnoise.formats.llff import POSES, read_llff
from gs_syncnoise.formats.photos import list_photos, open_photo
from gs_syncnoise.formats.shots import Points, Shot, pinholes, reading
from gs_syncnoise.formats.transforms import find_transforms, named_file, read_transforms
from gs_syncnoise.support.errors import InputError, first_line

_CURE = "Export the capture again, or give --data a folder of only its photos to have the poses found."

Pairing = list[Path | None]
"""The photo of each shot, if it has one."""


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    shots: list[Shot]
    """Sorted by name. Each has its photo."""
    points: Points | None
    missing: tuple[str, ...] = ()
    """The shots that were left out for having no photo."""


def read_capture(folder: Path, size: int) -> Capture | None:
    """The capture with its smallest photos of at least `size` pixels, or None if the folder holds no poses."""
    with reading(folder, _CURE):
        source = find_transforms(folder) or colmap.find_model(folder) or folder / POSES
    if not source.exists():
        return None
    with reading(source, _CURE):
        shots, points = _read(source)
        pinholes(shots)  # Refuses impossible ones.
    shots.sort(key=lambda shot: shot.name)
    photos = _best_photos(folder, shots, size)
    found = [replace(shot, photo=photo) for shot, photo in zip(shots, photos, strict=True) if photo]
    if source.name == POSES:
        found = [replace(shot, name=shot.photo.name) for shot in found if shot.photo]
    missing = tuple(shot.name for shot, photo in zip(shots, photos, strict=True) if not photo)
    return Capture(found, points and points.finite(), missing)


def _read(source: Path) -> tuple[list[Shot], Points | None]:
    if source.is_dir():
        model = colmap.open_model(source)
        return colmap.shots_of(model), colmap.points_of(model)
    if source.name == POSES:
        return read_llff(source), read_points(source)
    return read_transforms(json.loads(source.read_bytes()), source.parent), read_points(source)


def read_points(source: Path) -> Points | None:
    """The SfM points that lie with a camera file or a COLMAP model, in the same world."""
    with reading(source, _CURE):
        if source.is_dir():
            return colmap.points_of(colmap.open_model(source))
        if source.suffix == ".npy":
            loose = source.parent / "sparse/0/points3D.bin"
            return colmap.loose_points(loose) if loose.is_file() else None
        data = json.loads(source.read_bytes())
        inrias_copy = "input.ply" if source.name == "cameras.json" else None
        name = data.get("ply_file_path") if isinstance(data, dict) else inrias_copy
        return _read_cloud(cloud) if (cloud := named_file(source.parent, name or "")).is_file() else None


def _read_cloud(file: Path) -> Points:
    try:
        rows = PlyData.read(file)["vertex"].data
        positions = torch.from_numpy(np.stack([rows[axis] for axis in "xyz"], 1).astype(np.float32))
    except (PlyParseError, KeyError, ValueError) as error:
        cure = "Export it again, or remove it to have points triangulated."
        raise InputError(f"{file} is not a point cloud, or is damaged ({first_line(error)}). {cure}") from error
    if not {"red", "green", "blue"} <= set(rows.dtype.names):
        return Points(positions)
    colours = torch.from_numpy(np.stack([rows[name] for name in ("red", "green", "blue")], 1).astype(np.float32))
    return Points(positions, colours / (255 if rows.dtype["red"].kind != "f" or (colours > 1).any() else 1))


def _best_photos(folder: Path, shots: list[Shot], size: int) -> Pairing:
    """Captures come with reduced copies in images_2, images_4 and so on, and some with those alone."""
    names = [shot.name for shot in shots]
    sets = sorted(path for path in folder.iterdir() if re.fullmatch(r"(?i)images(_\d+)?", path.name) and path.is_dir())
    listed = {place: list_photos(place, "**/*") for place in sets} or {folder: list_photos(folder, "*")}
    first = next(iter(listed))
    originals = _by_name(names, first, listed[first])
    pairings = [[shot.photo if shot.photo and shot.photo.is_file() else None for shot in shots]]
    for place, photos in listed.items():
        pairing = _by_name(names, place, photos) if not any(pairings[0]) else _copies(pairings[0], first, place, photos)
        if not any(pairing) and not shots[0].photo:  # LLFF renames them, in sorted order.
            if any(originals) and len(photos) == len(listed[first]):
                renamed = dict(zip(listed[first], photos, strict=True))
                pairing = [original and renamed[original] for original in originals]
            elif len(photos) == len(shots):
                pairing = list(photos)
        pairings.append(pairing)

    most = max(sum(map(bool, pairing)) for pairing in pairings)
    if not most:
        counts = ", ".join(f"{len(photos)} in {place.name}" for place, photos in listed.items())
        raise InputError(
            f"{folder} has poses for {len(shots)} photos, such as {names[0]}, but none of its photos ({counts}) can be "
            "paired with them by name or by count. Put the photos in its images folder."
        )

    def merit(pairing: Pairing) -> tuple[int, ...]:
        with open_photo(next(filter(None, pairing))) as image:
            return min(max(image.size), size), sum(map(bool, pairing)), -max(image.size)

    return max((pairing for pairing in pairings if 2 * sum(map(bool, pairing)) > most), key=merit)


def _copies(named: Pairing, home: Path, place: Path, photos: list[Path]) -> Pairing:
    """The copies in `place` of photos that the poses name by path. Only those under `home` have any."""
    inside = [photo.relative_to(home).as_posix() if photo and photo.is_relative_to(home) else "" for photo in named]
    return _by_name(inside, place, photos)


def _by_name(names: list[str], place: Path, photos: list[Path]) -> Pairing:
    """By exact name, or else whatever the case and the extension, which copying and converting change."""
    exact = {photo.relative_to(place).as_posix(): photo for photo in photos}
    loose = {_stem(name): photo for name, photo in exact.items()}
    return [exact.get(PureWindowsPath(name).as_posix()) or loose.get(_stem(name)) for name in names]


def _stem(name: str) -> str:
    return re.sub(r"\.[a-z]\w*$", "", name.casefold().replace("\\", "/"))
