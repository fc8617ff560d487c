"""What the formats share: a limit, and ways of packing numbers."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from gs_syncnoise.scene.harmonics import DC, REST_COUNTS
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress

MOST_SPLATS = 80_000_000
_OTHERS = torch.tensor([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


def check_count(count: int, file: Path) -> None:
    if count < 1:
        raise InputError(f"{file} holds no splats. Export the scene again.")
    if count > MOST_SPLATS:
        raise InputError(
            f"{file} claims {count:,} splats, and the limit is {MOST_SPLATS:,}. If it is not cut off or damaged, "
            "crop or thin the scene first."
        )


def kept_bands(coefficients: float, file: Path, progress: Progress) -> int:
    """How many of a file's view-dependent coefficients per channel are read."""
    if coefficients == 24:
        progress.warn(f"{file.name} has spherical harmonics of degree 4. Viewers draw 3, so the last band is left out.")
    elif coefficients not in REST_COUNTS:
        raise ValueError(f"it has {3 * coefficients:g} f_rest values, where degrees 0 to 3 have 0, 9, 24 or 45")
    return min(int(coefficients), REST_COUNTS[-1])


def floats(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def quantised(values: Tensor, most: int = 255) -> Tensor:
    """Rounded to whole numbers from 0 to `most`."""
    return values.round().clamp(0, most).to(torch.uint8 if most <= 255 else torch.int64)


def dc_of(colours: Tensor) -> Tensor:
    return (colours - 0.5) / DC


def unit_rotations(splats: Splats) -> Float[Tensor, "n 4"]:
    """A quaternion of length 0 is drawn as no rotation."""
    length = splats.wxyz.double().norm(dim=1, keepdim=True)
    return (splats.wxyz / length).float().where(length > 1e-15, torch.tensor([1.0, 0, 0, 0]))


def smallest_three(unit: Float[Tensor, "n 4"]) -> tuple[Int[Tensor, " n"], Float[Tensor, "n 3"]]:
    """Which part of each quaternion is largest, and the others from -1 to 1, signed so that it is positive."""
    largest = unit.abs().argmax(1)
    return largest, math.sqrt(2) * unit.gather(1, _OTHERS[largest]) * unit.gather(1, largest[:, None]).sign()


def from_smallest_three(largest: Int[Tensor, " n"], others: Float[Tensor, "n 3"]) -> Float[Tensor, "n 4"]:
    others = others / math.sqrt(2)
    whole = (1 - others.square().sum(1, keepdim=True)).clamp(min=0).sqrt().repeat(1, 4)
    return whole.scatter_(1, _OTHERS[largest.long()], others)


def pack_bits(parts: Int[Tensor, "n parts"], widths: tuple[int, ...]) -> np.ndarray:
    """Into 32-bit words, the first part highest."""
    return (parts.long() << _shifts(widths)).sum(1).numpy().astype("<u4")


def unpack_bits(words: np.ndarray, widths: tuple[int, ...]) -> Int[Tensor, "n parts"]:
    return torch.from_numpy(words.astype(np.int64))[:, None] >> _shifts(widths) & (2 ** torch.tensor(widths) - 1)


def _shifts(widths: tuple[int, ...]) -> Tensor:
    return 32 - torch.tensor(widths).cumsum(0)
