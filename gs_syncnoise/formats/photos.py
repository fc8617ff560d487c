"""Photos as training needs them: reduced, undistorted and upright."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from gs_syncnoise.formats.shots import Shot
from gs_syncnoise.support.errors import InputError, first_line

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp")
_QUARTER_TURNS = {6: 1, 3: 2, 8: 3}
"""By EXIF orientation, clockwise, to stand a photo upright."""

Photo = UInt8[Tensor, "channels h w"]
"""RGB, and then alpha if any of it is transparent, in which case the colour is already multiplied by it."""
Intrinsics = tuple[float, float, float, float]


def list_photos(folder: Path, pattern: str) -> list[Path]:
    """Sorted, and without the hidden files and thumbnails that macOS and network drives leave."""
    files = (file for file in folder.glob(pattern) if file.suffix.lower() in _SUFFIXES and file.is_file())
    return sorted(file for file in files if not any(part[0] in ".@" for part in file.relative_to(folder).parts))


@contextmanager
def open_photo(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as a photo: {first_line(error)}. Replace or remove it.") from error


def develop(shot: Shot, size: int) -> tuple[Shot, Photo]:
    """The photo through a pinhole, at most `size` pixels on its longer side, and the shot that now describes it."""
    assert shot.photo
    with open_photo(shot.photo) as image:
        turns = _QUARTER_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), 0)
        if not same_shape(image.size, shot.size):
            # Poses refer to the pixels as stored, unless they were found by a program that heeds EXIF.
            image, turns = ImageOps.exif_transpose(image), 0
        if not same_shape(image.size, shot.size):
            raise InputError(
                f"{shot.photo} is {image.width} x {image.height}, but its camera is {shot.size[0]:g} x "
                f"{shot.size[1]:g}. It was cropped or turned after its pose was found: use the original."
            )
        size = min(size, max(image.size))
        reduced = _with_longer_side(image.size, size)
        photo = resampled(image, reduced)
    shot = replace(shot, intrinsics=_scaled(shot.intrinsics, shot.size, reduced), size=reduced)
    shot, photo = _undistorted(shot, photo)
    for _ in range(turns):
        (fx, fy, cx, cy), (width, height) = shot.intrinsics, shot.size
        rotation = shot.rotation[:, [1, 0, 2]] * [-1, 1, 1]
        shot = replace(shot, rotation=rotation, intrinsics=(fy, fx, height - cy, cx), size=(height, width))
    return shot, photo.rot90(-turns, (1, 2)).contiguous()


def same_shape(pixels: tuple[float, float], camera: tuple[float, float], slack: float = 0.005) -> bool:
    """Reduced copies are rounded to whole pixels."""
    return abs(pixels[0] * camera[1] / (pixels[1] * camera[0]) - 1) < slack + 1.5 / min(*pixels, *camera)


def _with_longer_side(shape: tuple[int, int], size: int) -> tuple[int, int]:
    return max(round(shape[0] * size / max(shape)), 1), max(round(shape[1] * size / max(shape)), 1)


def _scaled(intrinsics: Intrinsics, old: tuple[float, float], new: tuple[float, float]) -> Intrinsics:
    (fx, fy, cx, cy), across, down = intrinsics, new[0] / old[0], new[1] / old[1]
    return fx * across, fy * down, cx * across, cy * down


def resampled(image: Image.Image, size: tuple[int, int]) -> Photo:
    draft = image.draft(None, (2 * size[0], 2 * size[1]))  # A JPEG decodes much faster at a fraction of its size.
    if image.mode.startswith("I"):  # 16-bit grey, which a conversion would clip to white.
        image = image.point(lambda value: value / 257)
    image = image.convert("RGBA").convert("RGBa") if image.has_transparency_data else image.convert("RGB")
    pixels = torch.from_numpy(np.array(image.resize(size, Image.Resampling.BICUBIC, draft and draft[1])))
    return pixels.permute(2, 0, 1)[: 4 if (pixels[..., 3:] < 255).any() else 3]


def _undistorted(shot: Shot, photo: Photo) -> tuple[Shot, Photo]:
    try:
        zoom, grid = _sampling(shot.lens, shot.intrinsics, shot.distortion, photo.shape[2], photo.shape[1])
    except ValueError as error:
        raise InputError(
            f"{shot.photo} was taken through a lens that is not supported: {shot.lens}, {first_line(error)}. "
            "Export perspective or fisheye views."
        ) from error
    if grid is not None:
        sampled = F.grid_sample(photo[None].float(), grid, "bicubic", "border", align_corners=False)[0]
        photo = sampled.round().clamp(0, 255).byte()
    fx, fy, cx, cy = shot.intrinsics
    return replace(shot, intrinsics=(zoom * fx, zoom * fy, cx, cy), lens="PINHOLE", distortion=()), photo


@functools.lru_cache(2)
def _sampling(
    model: str, intrinsics: Intrinsics, distortion: tuple[float, ...], width: int, height: int
) -> tuple[float, Tensor | None]:
    """The zoom of the widest pinhole view within the photo, and where its pixels are found, unless in place.

    COLMAP's own choice inverts the lens at the photo's edge, which fails for strong barrels and wide fisheyes.
    """
    import pycolmap

    if model not in pycolmap.CameraModelId.__members__:
        raise ValueError("for which COLMAP has no model")
    lens = pycolmap.Camera.create_from_model_name(0, model, 1.0, width, height)
    lens.params = [1.0] * len(lens.focal_length_idxs()) + [0.0, 0.0, *distortion]
    if lens.is_perspective_pinhole() and not any(distortion):
        return 1.0, None
    focal, centre, shape = np.array(intrinsics[:2]), np.array(intrinsics[2:]), np.array([width, height])

    def source(pixels: np.ndarray, zoom: float) -> np.ndarray:
        """From -1 to 1 across the photo."""
        rays = np.pad((pixels - centre) / (zoom * focal), ((0, 0), (0, 1)), constant_values=1)
        return 2 * (lens.img_from_cam(rays) * focal + centre) / shape - 1

    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5
    border = np.concatenate([pixels[[0, -1]].reshape(-1, 2), pixels[:, [0, -1]].reshape(-1, 2)])
    widest, reach = None, np.zeros(len(border))
    for zoom in np.geomspace(2, 0.7, 400):
        before, places = reach, source(border, zoom)
        reach = np.linalg.norm(places - (2 * centre / shape - 1), axis=1)
        if not ((np.abs(places) <= 1).all() and (reach >= before).all()):  # A strong barrel folds back on itself.
            break
        widest = float(zoom)
    if widest is None:
        raise ValueError("with a distortion that leaves no view")
    return widest, torch.from_numpy(source(pixels.reshape(-1, 2), widest)).float().view(1, height, width, 2)
