"""PlayCanvas's SOG, versions 1 to 3: a meta.json and WebP pictures, in a folder or a zip. Read only."""

import io
import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gs_syncnoise.formats.splats import packing
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress

_SPARE = 1 << 22
"""Pixels that a picture may have beyond two for each splat. The largest palette has fewer."""
_PALETTE_ROW = 64


def read(file: Path, progress: Progress) -> Splats:
    if file.suffix.lower() == ".json":
        return _decode(file, file.name, lambda name: (file.parent / name).open("rb"), progress)
    with zipfile.ZipFile(file) as archive:
        return _decode(file, "meta.json", archive.open, progress)


def _decode(file: Path, index: str, opener: Callable[[str], Any], progress: Progress) -> Splats:
    def content(name: str, pixels: int) -> bytes:
        if not name.isprintable() or {"/", "\\", ":"} & set(name):
            raise ValueError(f"it names a picture outside its folder, {name!r}")
        with opener(name) as opened:
            return opened.read(4 * pixels + _SPARE)

    meta = json.loads(content(index, 0))
    if not isinstance(meta, dict) or "means" not in meta:
        raise InputError(f"{file} is not the meta.json of a single SOG scene. Give a splat file.")
    if (version := meta.get("version", 1)) not in (1, 2, 3):
        raise InputError(f"{file} is SOG version {version}, and 1 to 3 can be read. Export it as one of those.")
    count = int(meta["count"] if version > 1 else meta["means"]["shape"][0])
    packing.check_count(count, file)

    def opened(name: str, least: int) -> Image.Image:
        try:
            image = Image.open(io.BytesIO(content(name, max(count, _SPARE))), formats=["WEBP"])
        except Image.DecompressionBombError as error:
            raise ValueError(f"its {name} is far too large") from error
        except Image.UnidentifiedImageError as error:
            raise ValueError(f"its {name} is not a WebP picture") from error
        if not least <= image.width * image.height <= 2 * count + _SPARE:
            raise ValueError(f"its {name} is {image.width} x {image.height}, for {count:,} splats")
        return image

    # All are opened, which shows any that is cut off, before the first is unpacked.
    files = [*meta["means"]["files"][:2], *(meta[field]["files"][0] for field in ("quats", "scales", "sh0"))]
    images = [opened(name, count) for name in files]
    harmonics = meta.get("shN") and (opened(meta["shN"]["files"][0], 1), opened(meta["shN"]["files"][1], count))
    low, high, turn, scale, base = (_texels(image)[:count] for image in images)

    least, most = (torch.tensor(meta["means"][end], dtype=torch.float64) for end in ("mins", "maxs"))
    logs = least.lerp(most, (low[:, :3] + 256 * high[:, :3].double()) / 65535)
    if version == 1:
        logits = _values(meta["sh0"], base)[:, 3].contiguous()
    else:
        logits = ((base[:, 3] / 204).square().clamp(max=1) if version == 3 else base[:, 3] / 255).logit()
    rest = (
        _harmonics(meta["shN"], *harmonics, count, version, file, progress) if harmonics else torch.zeros(count, 0, 3)
    )
    if meta.get("blind"):
        progress.warn(f"{file.name} has extra data for each splat, which is left out.")
    return Splats(
        (logs.sign() * logs.abs().expm1()).float(),
        _rotations(turn, version),
        _values(meta["scales"], scale[:, :3]),
        logits,
        _values(meta["sh0"], base)[:, :3].contiguous(),
        rest,
        antialiased=meta.get("model") == "antialiased",
        comments=tuple(map(str, meta.get("comments", ()))),
    )


def _texels(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGBA"))).view(-1, 4)


def _values(field: dict[str, Any], codes: Tensor) -> Tensor:
    """Bytes through the field's codebook or, in version 1, across its range."""
    if "codebook" in field:
        return packing.floats(field["codebook"])[codes.int()]
    return packing.floats(field["mins"]).lerp(packing.floats(field["maxs"]), codes / 255)


def _rotations(turn: Tensor, version: int) -> Tensor:
    if version < 3:
        return packing.from_smallest_three(turn[:, 3] & 3, turn[:, :3] / 127.5 - 1)
    half_turn = math.pi / 2 * (turn[:, :3].float() - 128) / 127
    angle = half_turn.norm(dim=1, keepdim=True)
    return torch.cat([angle.cos(), half_turn * (angle / math.pi).sinc()], 1)


def _harmonics(
    field: dict[str, Any],
    palette: Image.Image,
    labels: Image.Image,
    count: int,
    version: int,
    file: Path,
    progress: Progress,
) -> Tensor:
    stored = palette.width / _PALETTE_ROW
    kept = packing.kept_bands(stored, file, progress)
    entries = _values(field, _texels(palette)[:, :3]).view(-1, int(stored), 3)[:, :kept]
    return entries[(_texels(labels)[:count, :3] * torch.tensor([1, 1 << 8, (version == 3) << 16])).sum(1)]
