"""Niantic's SPZ. Versions 1 to 3 are one gzip stream, and version 4 is a zstd stream for each field.

Axes are left as they are, as the reference converter and splat-transform leave them.
"""

import gzip
import math
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
import zstandard
from torch import Tensor

from gs_syncnoise.formats.splats import packing
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress

_HEADER = struct.Struct("<4sIIBBBB")
_ANTIALIASED = 1
_COLOUR_STEPS = 0.15 * 255
_LEAST_LOG_SCALE, _MOST_LOG_SCALE = -10, 255 / 16 - 10
_ROTATION = (2, 1, 9, 1, 9, 1, 9)
_QUICKLY_UNPACKED = 1 << 28


def read(path: Path, progress: Progress) -> Splats:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        stream = gzip.GzipFile(fileobj=file) if zipped else file
        magic, version, count, degree, bits, flags, streams = _HEADER.unpack(stream.read(_HEADER.size))
        if magic != b"NGSP":
            raise InputError(f"{path} is compressed with gzip, but is not an SPZ file. Unpack it first.")
        if version not in ((1, 2, 3) if zipped else (4,)):
            raise InputError(f"{path} is SPZ version {version}, and 1 to 4 can be read. Export it as one of those.")
        packing.check_count(count, path)
        stored = (degree + 1) ** 2 - 1
        kept = packing.kept_bands(stored, path, progress)
        widths = [6 if version == 1 else 9, 1, 3, 3, 3 if version < 3 else 4, 3 * stored]
        sizes = [count * width for width in widths]
        if zipped:
            _check_trailer(path, _HEADER.size + sum(sizes))
            parts = [stream.read(size) for size in sizes]
            stream.read(1 << 20)  # Reaching the end checks the checksum.
        else:
            parts = _unpack_streams(file, sizes, streams)
    if list(map(len, parts)) != sizes:
        raise ValueError(f"it has too few values for {count:,} splats")
    position, alpha, colour, scale, turn, rest = (
        np.frombuffer(part, np.uint8).reshape(count, width) for part, width in zip(parts, widths, strict=True)
    )
    if version == 1:
        means = packing.floats(position.view("<f2"))
    else:
        means = packing.floats(np.pad(position.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4") * 2.0 ** (-8 - bits))
    return Splats(
        means.view(count, 3),
        _rotations(turn).roll(1, 1),
        packing.floats(scale) / 16 + _LEAST_LOG_SCALE,
        (packing.floats(alpha[:, 0]) / 255).logit(),
        (packing.floats(colour) - 127.5) / _COLOUR_STEPS,
        packing.floats(rest[:, : 3 * kept]).div_(128).sub_(1).view(count, kept, 3),
        antialiased=bool(flags & _ANTIALIASED),
    )


def _check_trailer(path: Path, size: int) -> None:
    """gzip ends with the unpacked size, which shows that a large file is cut off without unpacking it."""
    with path.open("rb") as file:
        file.seek(-4, 2)
        if size > _QUICKLY_UNPACKED and (int.from_bytes(file.read(), "little") - size) % 2**32 > 1 << 20:
            raise ValueError(f"it does not unpack to the {size:,} bytes that its header needs")


def _unpack_streams(file: BinaryIO, sizes: list[int], streams: int) -> list[bytes]:
    file.seek(int.from_bytes(file.read(4), "little"))
    table, start = list(struct.iter_unpack("<QQ", file.read(16 * streams))), file.tell()
    if [size for _, size in table] != list(filter(None, sizes)) or start + sum(size for size, _ in table) > file.seek(
        0, 2
    ):
        raise ValueError("its streams do not match its header")
    file.seek(start)
    parts = [zstandard.ZstdDecompressor().stream_reader(file.read(packed)).read(size) for packed, size in table]
    return parts + [b""] * (len(sizes) - len(parts))


def _rotations(turn: np.ndarray) -> Tensor:
    """As xyzw."""
    if turn.shape[1] == 3:
        xyz = packing.floats(turn) / 127.5 - 1
        return torch.cat([xyz, (1 - xyz.square().sum(1, keepdim=True)).clamp(min=0).sqrt()], 1)
    parts = packing.unpack_bits(turn.view("<u4")[:, 0], _ROTATION)
    return packing.from_smallest_three(parts[:, 0], (1 - 2 * parts[:, 1::2]) * parts[:, 2::2] / 511)


def losses(splats: Splats) -> list[str]:
    clipped = ["clips view-dependent coefficients to -1 to 1"] if splats.degree else []
    return ["rounds positions to 24 bits and all else to 8 to 10", *clipped]


def fraction_bits(splats: Splats, path: Path, headroom: float = 1) -> int:
    """Of a position's 24: the usual 12, or more for a small scene and fewer for a wide one."""
    if not len(splats):
        return 12
    typical, reach = float(splats.log_scales.amax(1).median()), float(splats.means.abs().max())
    fitting = math.floor(math.log2((2**23 - 1) / max(reach, 0.5)))
    if (
        not _LEAST_LOG_SCALE + math.log(headroom) < typical < _MOST_LOG_SCALE
        or fitting < 0
        or headroom * 2.0**-fitting > math.exp(typical)
    ):
        raise InputError(
            f"{path} cannot hold this scene: SPZ has too few bits for splats of size {math.exp(typical):.2g} that "
            f"reach {reach:.2g} from the origin. Write a .ply or .compressed.ply instead."
        )
    return min(max(12, math.ceil(4 - typical / math.log(2))), fitting)


def write(splats: Splats, file: BinaryIO) -> None:
    """Version 3, which more viewers open than version 4."""
    bits = fraction_bits(splats, Path(file.name))
    fixed = (splats.means.double() * 2**bits).round().numpy().astype("<i4", order="C")
    largest, others = packing.smallest_three(packing.unit_rotations(splats).roll(-1, 1))
    signed = torch.stack([others < 0, packing.quantised(511 * others.abs(), 511)], 2).flatten(1)
    with gzip.GzipFile("", "wb", 4, file, mtime=0) as stream:
        stream.write(_HEADER.pack(b"NGSP", 3, len(splats), splats.degree, bits, _ANTIALIASED * splats.antialiased, 0))
        stream.write(fixed.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
        for values in (
            255 * splats.opacities,
            _COLOUR_STEPS * splats.sh_dc + 127.5,
            16 * (splats.log_scales - _LEAST_LOG_SCALE),
        ):
            stream.write(packing.quantised(values).numpy().tobytes())
        stream.write(packing.pack_bits(torch.cat([largest[:, None], signed], 1), _ROTATION).tobytes())
        for rest in splats.sh_rest.split(1 << 16):
            stream.write(packing.quantised(128 * rest + 128).numpy().tobytes())
