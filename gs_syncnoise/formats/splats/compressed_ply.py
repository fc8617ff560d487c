"""SuperSplat's compressed PLY: ranges for each 256 splats, and four words for each splat within them."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from torch import Tensor

from gs_syncnoise.formats.splats import packing
from gs_syncnoise.formats.splats.elements import Header, header_bytes
from gs_syncnoise.formats.splats.ply import rest_names
from gs_syncnoise.scene.harmonics import REST_COUNTS
from gs_syncnoise.scene.splats import Splats

_CHUNK = 256
_AXES = (("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b"))
_RANGES = [[f"{end}_{axis}" for end in ("min", "max") for axis in group] for group in _AXES]
_WORDS = ("packed_position", "packed_rotation", "packed_scale", "packed_color")
_VECTOR, _ROTATION, _COLOUR = (11, 10, 11), (2, 10, 10, 10), (8, 8, 8, 8)
_VECTOR_STEPS = torch.tensor([2047, 1023, 2047])


def read(header: Header) -> Splats:
    count, stored = (
        header.elements["vertex"].count,
        len(header.elements["sh"].row.names or ()) if "sh" in header.elements else 0,
    )
    counts = {"chunk": -(-count // _CHUNK), "vertex": count, "sh": count}
    if (
        header.text
        or stored / 3 not in REST_COUNTS
        or any(counts.get(name, part.count) != part.count for name, part in header.elements.items())
    ):
        raise ValueError("its chunks, splats and harmonics do not add up")
    header.check_whole()
    chunks, words = header.rows("chunk"), header.rows("vertex")
    position, rotation, scale, colour = (words[name] for name in _WORDS)

    def within(shares: Tensor, names: list[str]) -> Tensor:
        ends = packing.floats(structured_to_unstructured(chunks[names])).repeat_interleave(_CHUNK, 0)[:count]
        return ends[:, :3].lerp(ends[:, 3:], shares)

    means = within(packing.unpack_bits(position, _VECTOR) / _VECTOR_STEPS, _RANGES[0])
    scales = within(packing.unpack_bits(scale, _VECTOR) / _VECTOR_STEPS, _RANGES[1])
    turn, rgba = packing.unpack_bits(rotation, _ROTATION), packing.unpack_bits(colour, _COLOUR) / 255
    colours = within(rgba[:, :3], _RANGES[2]) if "min_r" in (chunks.dtype.names or ()) else rgba[:, :3]
    rest = torch.zeros(count, 0, 3)
    if stored:
        codes = structured_to_unstructured(header.rows("sh")[rest_names(stored // 3, stored // 3)], np.uint8)
        levels = np.concatenate([[-4], (np.arange(1, 255) + 0.5) / 32 - 4, [4]]).astype(np.float32)
        rest = torch.from_numpy(np.ascontiguousarray(levels[codes])).view(count, -1, 3)
    wxyz = packing.from_smallest_three(turn[:, 0], turn[:, 1:] / 511.5 - 1)
    splats = Splats(means, wxyz, scales, rgba[:, 3].logit(), packing.dc_of(colours), rest)
    return replace(splats, antialiased=header.antialiased, comments=header.comments)


def losses(splats: Splats) -> list[str]:
    return ["rounds every value to 8 to 11 bits", "reorders the splats"]


def write(splats: Splats, file: BinaryIO) -> None:
    count, order = len(splats), _z_order(splats.means)
    padded = torch.cat([order, order[-1:].repeat(-count % _CHUNK)])
    ranges = []

    def shares(values: Tensor) -> Tensor:
        chunks = values[padded].view(-1, _CHUNK, 3).double()
        low, high = chunks.aminmax(dim=1, keepdim=True)
        ranges.append(torch.cat([low, high], 2)[:, 0])
        return ((chunks - low) / (high - low)).nan_to_num(0).flatten(0, 1)[:count]

    position, scale = (
        (shares(values) * _VECTOR_STEPS).round() for values in (splats.means, splats.log_scales.clamp(-20, 20))
    )
    rgba = packing.quantised(255 * torch.cat([shares(splats.colours), splats.opacities[order, None]], 1))
    largest, others = packing.smallest_three(packing.unit_rotations(splats)[order])
    turn = torch.cat([largest[:, None], packing.quantised(511.5 * (others + 1), 1023)], 1)
    words = map(packing.pack_bits, (position, turn, scale, rgba), (_VECTOR, _ROTATION, _VECTOR, _COLOUR))
    elements = [
        ("chunk", len(ranges[0]), np.dtype([(name, "<f4") for group in _RANGES for name in group])),
        ("vertex", count, np.dtype([(name, "<u4") for name in _WORDS])),
        ("sh", count, np.dtype([(f"f_rest_{index}", "u1") for index in range(splats.sh_rest[0].numel())])),
    ]
    file.write(header_bytes(splats, elements[: 3 if splats.degree else 2], comments_first=True))
    file.write(torch.cat(ranges, 1).numpy().astype("<f4").data)
    file.write(np.stack(list(words), 1).data)
    for rows in order.split(1 << 16):
        file.write(packing.quantised(32 * splats.sh_rest[rows].mT + 127.5).numpy().tobytes())


def _z_order(points: Tensor) -> Tensor:
    """An order that keeps neighbours together, so that a chunk's ranges are short. 21 bits leave room for strays."""
    points = points.double() - points.amin(0)
    cells = (points * ((2**21 - 1) / points.max().clamp(min=1e-300))).long()
    for shift, mask in (
        (32, 0x1F00000000FFFF),
        (16, 0x1F0000FF0000FF),
        (8, 0x100F00F00F00F00F),
        (4, 0x10C30C30C30C30C3),
        (2, 0x1249249249249249),
    ):
        cells = (cells | cells << shift) & mask
    return (cells << torch.arange(3)).sum(1).argsort(stable=True)
