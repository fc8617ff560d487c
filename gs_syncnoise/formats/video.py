"""Frames of a video, for a capture that was filmed."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from gs_syncnoise.support.errors import InputError, first_line

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
_PER_SECOND, _FEWEST, _MOST = 3, 40, 300


def extract_frames(video: Path, folder: Path) -> None:
    """Write the sharpest frame of each short stretch, upright. They are named by their number in the video."""
    import av

    try:
        with video.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.video[0]
            total = sum(packet.size > 0 for packet in container.demux(stream))
            wanted = int(np.clip(_PER_SECOND * total / float(stream.average_rate or 30), _FEWEST, _MOST))
        with video.open("rb") as file, av.open(file, "r") as container:
            container.streams.video[0].thread_type = "AUTO"
            stretches = groupby(enumerate(container.decode(video=0)), lambda item: item[0] * wanted // total)
            for _, frames in stretches:
                number, frame = max(frames, key=lambda item: _sharpness(item[1]))
                frame.to_image().rotate(frame.rotation, expand=True).save(folder / f"{number:06d}.jpg", quality=97)
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"{video} is not a video, or is damaged ({first_line(error)}). Export it again.") from error


def _sharpness(frame: Any) -> float:
    shrink = max(1, max(frame.width, frame.height) // 640)
    grey = frame.to_ndarray(width=frame.width // shrink, height=frame.height // shrink, format="gray").astype(
        np.float32
    )
    return float(np.diff(grey, 2, 0).var() + np.diff(grey, 2, 1).var())
