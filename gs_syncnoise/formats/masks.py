"""Masks that a user drew: pictures named like the views."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from PIL import ImageOps
from torch import Tensor

from gs_syncnoise.formats.names import still_stems, view_key
from gs_syncnoise.formats.photos import list_photos, open_photo
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.support.errors import InputError

_SIZE, _MOST = 512, 48


def read_masks(folder: Path, cameras: Cameras) -> tuple[Cameras, list[Float[Tensor, "1 h w"]], list[str]]:
    """The views that have a mask, their masks, and the names of the pictures that belong to no view."""
    files = list_photos(folder, "**/*") if folder.is_dir() else []
    if not files:
        raise InputError(f"{folder} is not a folder with pictures in it. Give --masks PNG files named like the views.")
    names = (*enumerate(still_stems(cameras.names)), *enumerate(cameras.names))
    views = {view_key(name): index for index, name in names}
    keyed = {file: view_key(file.relative_to(folder).as_posix()) for file in files}
    known = [file for file in files if keyed[file] in views]
    if not known:
        raise InputError(
            f"No picture in {folder}, such as {files[0].name}, is named like a view, such as {cameras.names[0]}. Give "
            "the --cameras that they were drawn from. To get views to draw on, make a --dry-run, then run "
            "gs-syncnoise render with --cameras NAME.dry-run.json."
        )
    used = known[:: -(-len(known) // _MOST)]
    chosen = cameras[[views[keyed[file]] for file in used]].resized(_SIZE)
    masks = [_read(file, camera) for file, camera in zip(used, chosen, strict=True)]
    return chosen, masks, [file.name for file in files if keyed[file] not in views]


def _read(file: Path, camera: Cameras) -> Float[Tensor, "1 h w"]:
    """Light is selected, whether as 255, as 1 or as a colour. In a cut-out, whatever is opaque is."""
    with open_photo(file) as opened:
        image = ImageOps.exif_transpose(opened)
        if abs(image.width / image.height * camera.height / camera.width - 1) > 0.03:
            raise InputError(
                f"{file} is {image.width} x {image.height}, which is not the shape of its view ({camera.width} x "
                f"{camera.height}). Draw it over the whole, uncropped view."
            )
        pixels = np.array(image if image.mode.startswith(("I", "F")) else image.convert("RGBA"), ndmin=2)
    if pixels.ndim == 3:
        pixels = pixels[..., 3] if pixels[..., 3].min() < 128 else pixels[..., :3].max(2)
    brightest = float(pixels.max())
    if ((pixels > 0.2 * brightest) & (pixels < 0.8 * brightest)).mean() > 0.2:
        raise InputError(f"{file} has many shades, like a photo. Paint the object white and all else black.")
    mask = torch.from_numpy(pixels > brightest / 2).float()[None, None]
    return F.interpolate(mask, (camera.height, camera.width), mode="bilinear", antialias=True)[0]
