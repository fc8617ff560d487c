"""Rendered frames as stills and video."""

import io
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gs_syncnoise.formats.names import still_stems
from gs_syncnoise.raster.render import Frames
from gs_syncnoise.scene.cameras import spread
from gs_syncnoise.support.pictures import Pictures, to_image

FRAME_RATE = 24
HIGHLIGHT = (1.0, 0.1, 0.8)


def still_names(cameras: Sequence[str], depth: bool) -> list[list[str]]:
    """The files for each view."""
    endings = (".png", ".depth.npy", ".depth.png") if depth else (".png",)
    return [[stem + ending for ending in endings] for stem in still_stems(cameras)]


def write_stills(frames: Iterable[Frames], folder: Path, names: Sequence[Sequence[str]]) -> None:
    for frame, (picture, *depth) in zip(frames, names, strict=True):
        to_image(frame.rgb[0]).save(folder / picture)
        if depth:
            np.save(folder / depth[0], frame.depth[0, 0].numpy())
            to_image(shaded_depth(frame)).save(folder / depth[1])


def write_video(frames: Iterable[Frames], path: Path, depth: bool) -> None:
    import av

    frames = iter(frames)
    first = next(frames)
    typical = _typical_depth(first)  # One scale for all frames, or the depth would flicker.
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", FRAME_RATE, options={"crf": "18"})
        stream.height, stream.width = first.rgb.shape[2], first.rgb.shape[3] * (2 if depth else 1)
        stream.pix_fmt = "yuv420p"
        for frame in chain([first], frames):
            picture = torch.cat([frame.rgb[0], shaded_depth(frame, typical)], 2) if depth else frame.rgb[0]
            container.mux(stream.encode(av.VideoFrame.from_image(to_image(picture))))
        container.mux(stream.encode())


def jpeg(picture: Tensor) -> bytes:
    file = io.BytesIO()
    to_image(picture).save(file, "JPEG", quality=88)
    return file.getvalue()


def before_and_after(before: Pictures, after: Pictures) -> Tensor:
    """Three views at a small size, the original above the edit."""
    views = spread(len(before), 3)
    pairs = torch.cat([before[views], after[views]], 2)
    scale = min(256 / max(before.shape[2:]), 1)
    return torch.cat(list(torch.nn.functional.interpolate(pairs, scale_factor=scale, mode="area")), 2)


def highlighted(picture: Tensor, mask: Tensor) -> Tensor:
    """The selection with a bright line around it, and all else dim and grey."""
    near = torch.nn.functional.max_pool2d(mask.float(), 3, 1, 1) > 0
    line = picture.new_tensor(HIGHLIGHT).view(3, 1, 1)
    return picture.where(mask, line.where(near, 0.15 + 0.35 * picture.mean(0)))


def _typical_depth(frame: Frames) -> float:
    return float(frame.depth[frame.alpha > 0.5].median().nan_to_num(1))


def shaded_depth(frame: Frames, typical: float | None = None) -> Tensor:
    """Near is light, `typical` is mid grey, and empty is black."""
    return (frame.alpha / (1 + (frame.depth / (typical or _typical_depth(frame))) ** 3))[0].expand(3, -1, -1)
