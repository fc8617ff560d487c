"""antimatter15's .splat: 32 bytes a splat, and no header."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch

from gs_syncnoise.formats.splats import packing
from gs_syncnoise.scene.splats import Splats

_ROW = np.dtype([("position", "<f4", 3), ("size", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])


def read(file: Path) -> Splats:
    count, over = divmod(file.stat().st_size, _ROW.itemsize)
    if over:
        raise ValueError(f"its size is not a multiple of {_ROW.itemsize} bytes")
    packing.check_count(count, file)
    first = np.fromfile(file, _ROW, 10_000)
    if np.median(np.abs(np.linalg.norm(first["wxyz"] / 128 - 1, axis=1) - 1)) > 0.1:
        raise ValueError("its rows do not hold rotations, so it is of another format")
    rows = np.fromfile(file, _ROW)
    means, sizes, rgba, wxyz = (packing.floats(rows[name]) for name in _ROW.names or ())
    colours, opacities = rgba[:, :3] / 255, rgba[:, 3] / 255
    return Splats(
        means, wxyz / 128 - 1, sizes.log(), opacities.logit(), packing.dc_of(colours), torch.zeros(count, 0, 3)
    )


def losses(splats: Splats) -> list[str]:
    return [
        "rounds colour, opacity and rotation to 8 bits, and clips colour to 0 to 1",
        "reorders the splats",
        *(["drops view-dependent colour"] if splats.degree else []),
        *(["drops the antialiasing tag, so small splats will look bolder"] if splats.antialiased else []),
    ]


def write(splats: Splats, file: BinaryIO) -> None:
    rows = np.empty(len(splats), _ROW)
    rows["position"], rows["size"] = splats.means.numpy(), splats.scales.numpy()
    rows["rgba"] = packing.quantised(255 * torch.cat([splats.colours, splats.opacities[:, None]], 1)).numpy()
    rows["wxyz"] = packing.quantised(128 * packing.unit_rotations(splats) + 128).numpy()
    boldest_first = (splats.scales.prod(1) * splats.opacities).argsort(descending=True, stable=True)
    file.write(rows[boldest_first.numpy()].data)  # Viewers draw a file while it arrives.
