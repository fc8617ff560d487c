"""Rendered frames as stills and video."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gs_syncnoise.raster.render import Frames
from gs_syncnoise.support.pictures import to_image

FRAME_RATE = 24


def still_names(cameras: Sequence[str], depth: bool) -> list[list[str]]:
    """The files for each view. Camera names come from users' files, so they are made safe and distinct."""
    taken: set[str] = set()
    names = []
    for index, camera in enumerate(cameras):
        stem = (
            re.sub(r"[^\w .-]+", "_", re.sub(r"(?i)\.(jpe?g|png|webp|tiff?)$", "", camera)).strip(". ")[:60] or "view"
        )
        while stem.casefold() in taken:
            stem = f"{stem}_{index}"
        taken |= {stem.casefold(), f"{stem}.depth".casefold()}
        names.append([f"{stem}.png", *([f"{stem}.depth.npy", f"{stem}.depth.png"] if depth else [])])
    return names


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


def _typical_depth(frame: Frames) -> float:
    return float(frame.depth[frame.alpha > 0.5].median().nan_to_num(1))


def shaded_depth(frame: Frames, typical: float | None = None) -> Tensor:
    """Near is light, `typical` is mid grey, and empty is black."""
    return (frame.alpha / (1 + (frame.depth / (typical or _typical_depth(frame))) ** 3))[0].expand(3, -1, -1)
