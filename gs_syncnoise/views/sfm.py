"""Structure from motion with pycolmap: poses for photos that have none, and points for poses that have none.

Each result is kept as a COLMAP model in the user's cache folder, under a digest of what it was made from.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from PIL import ExifTags
from platformdirs import user_cache_path

from gs_syncnoise.formats import colmap
from gs_syncnoise.formats.photos import develop, open_photo
from gs_syncnoise.formats.shots import Points, Shot, pinholes
from gs_syncnoise.support.pictures import to_image
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.views.matches import nearest_views

_SIZE, _TRIANGULATION_SIZE = 1600, 1024
_THREADS = min(os.cpu_count() or 1, 8)  # Each takes about 0.5 GB to find features.
_ALL_PAIRS = 150
"""Up to this many photos, every pair is matched. More are matched with those near them by name."""
_NEIGHBOURS = 6


def find_poses(folder: Path, photos: Sequence[Path], filmed: bool, progress: Progress) -> tuple[list[Shot], Points]:
    """The largest set of the photos that hangs together, which may be empty."""
    names = [photo.relative_to(folder).as_posix() for photo in photos]

    def solve(scratch: Path) -> Any:
        database = scratch / "database.db"
        mode = pycolmap.CameraMode.SINGLE if len(set(map(_lens_used, photos))) == 1 else pycolmap.CameraMode.AUTO
        with progress.stage("Finding features"):
            _extract(database, folder, names, mode, "SIMPLE_RADIAL")
        with progress.stage("Matching photos"):
            if filmed or len(photos) > _ALL_PAIRS:
                pycolmap.match_sequential(database)
            else:
                pycolmap.match_exhaustive(database)
        with progress.stage("Finding poses"):
            options = pycolmap.IncrementalPipelineOptions(random_seed=0, min_model_size=3)
            models = pycolmap.incremental_mapping(database, folder, scratch, options).values()
        return max(models, key=lambda model: model.num_reg_images(), default=pycolmap.Reconstruction())

    model = _kept(photos, repr(names), solve, progress)
    return [replace(shot, photo=folder / shot.name) for shot in colmap.shots_of(model)], colmap.points_of(model)


def triangulate(shots: Sequence[Shot], progress: Progress) -> Points:
    """Points for shots whose poses are known, and stay as they are."""
    names = [f"{index:06d}.png" for index in range(len(shots))]

    def solve(scratch: Path) -> Any:
        database, model, developed = scratch / "database.db", pycolmap.Reconstruction(), []
        with progress.stage("Finding features"):
            for shot, name in zip(shots, names, strict=True):
                pinhole, photo = develop(shot, _TRIANGULATION_SIZE)
                to_image(photo[:3] / 255).save(scratch / name, compress_level=1)
                developed.append(pinhole)
            _extract(database, scratch, names, pycolmap.CameraMode.PER_IMAGE, "PINHOLE")
        cameras = pinholes(developed)
        with pycolmap.Database.open(database) as tables:
            for found in tables.read_all_images():
                view, lens = cameras[names.index(found.name)], tables.read_camera(found.camera_id)
                lens.params, lens.has_prior_focal_length = view.intrinsics[0].tolist(), True
                tables.update_camera(lens)
                model.add_camera_with_trivial_rig(lens)
                image = pycolmap.Image(name=found.name, camera_id=found.camera_id, image_id=found.image_id)
                model.add_image_with_trivial_frame(
                    image, pycolmap.Rigid3d(view.world_to_camera[0, :3].double().numpy())
                )
        with progress.stage("Triangulating points"):
            nearest = nearest_views(cameras)[:, :_NEIGHBOURS].tolist()
            pairs = {" ".join(sorted([names[one], names[other]])) for one, row in enumerate(nearest) for other in row}
            (scratch / "pairs.txt").write_text("\n".join(sorted(pairs)))
            pycolmap.match_image_pairs(database, pairing_options={"match_list_path": scratch / "pairs.txt"})
            options = pycolmap.IncrementalPipelineOptions(random_seed=0)
            return pycolmap.triangulate_points(model, database, scratch, scratch, options=options)

    poses = [(np.array([*shot.rotation, shot.position]).tolist(), shot.intrinsics, shot.distortion) for shot in shots]
    points = colmap.points_of(_kept([shot.photo for shot in shots if shot.photo], repr(poses), solve, progress))
    real = dict(zip(names, (shot.name for shot in shots), strict=True))
    return replace(points, tracks=points.tracks and {real[name]: rows for name, rows in points.tracks.items()})


def _extract(database: Path, folder: Path, names: list[str], mode: Any, lens: str) -> None:
    options = pycolmap.FeatureExtractionOptions(max_image_size=_SIZE, num_threads=_THREADS)
    pycolmap.extract_features(database, folder, names, mode, pycolmap.ImageReaderOptions(camera_model=lens), options)


def _lens_used(photo: Path) -> tuple[Any, ...]:
    with open_photo(photo) as image:
        exif = image.getexif()
        return image.size, exif.get(ExifTags.Base.Model), exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLength)


def _kept(photos: Sequence[Path], details: str, solve: Callable[[Path], Any], progress: Progress) -> Any:
    digest = hashlib.sha256(details.encode(errors="replace"))
    for photo in photos:
        digest.update(photo.read_bytes())
    home = user_cache_path("gs-syncnoise", appauthor=False) / "sfm" / digest.hexdigest()[:24]
    if home.is_dir():
        progress.show(f"Using the structure from motion kept in {home}")
        return colmap.open_model(home)
    home.parent.mkdir(parents=True, exist_ok=True)
    with _hushed(), tempfile.TemporaryDirectory(dir=home.parent, prefix=".partial-") as scratch:
        model, whole = solve(Path(scratch)), Path(scratch, "whole")
        whole.mkdir()
        model.write(whole)
        if model.num_points3D() and not home.exists():
            whole.rename(home)
            progress.show(f"The structure from motion is kept in {home}")
            return colmap.open_model(home)  # In the order in which a later run will read it.
    return model


@contextmanager
def _hushed() -> Iterator[None]:
    log = pycolmap.logging
    before, log.minloglevel = log.minloglevel, int(log.Level.FATAL)
    try:
        yield
    finally:
        log.minloglevel = before
