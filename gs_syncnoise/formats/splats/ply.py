"""Splat PLY: read by property name, written as the INRIA trainer's exact row."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from torch import Tensor

from gs_syncnoise.formats.names import splats_near
from gs_syncnoise.formats.splats.elements import BLOCK_BYTES, Header, header_bytes
from gs_syncnoise.formats.splats.packing import dc_of, kept_bands
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.progress import Progress

NORMALS = ["nx", "ny", "nz"]
_RGB = ["red", "green", "blue"]
_FLAT = math.log(1e-6)
"""The log thickness that SuperSplat gives a 2DGS disc."""


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def rest_names(kept: int, stored: int) -> list[str]:
    """In our order, coefficient by coefficient. Files go channel by channel."""
    return [f"f_rest_{channel * stored + index}" for index in range(kept) for channel in range(3)]


def read(header: Header, progress: Progress) -> Splats:
    row = header.elements["vertex"].row
    names = list(row.names or ())
    _refuse_lookalikes(header.file, names)
    stored = sum(name.startswith("f_rest_") for name in names) / 3
    columns = {
        "means": ["x", "y", "z"],
        "wxyz": _numbered("rot", 4),
        "scales": _numbered("scale", 3 if "scale_2" in names else 2),
        "opacity": ["opacity_linear" if "opacity_linear" in names else "opacity"],
        "colour": _RGB if "f_dc_0" not in names and "red" in names else _numbered("f_dc", 3),
        "rest": rest_names(kept_bands(stored, header.file, progress), int(stored)),
        "filter": ["filter_3D"] if "filter_3D" in names else [],
    }
    used = {name for group in columns.values() for name in group}
    if missing := sorted(used - set(names)):
        raise InputError(f"{header.file} lacks {', '.join(missing)}. Export the scene as a 3DGS .ply.")
    header.check_whole()
    values, extras = _read_columns(
        header, columns, [name for name in names if name not in used | {"opacity"} and not name.startswith("f_rest_")]
    )

    scales, opacity, colour = values["scales"], values["opacity"][:, 0], values["colour"]
    if columns["opacity"] == ["opacity_linear"]:
        opacity = opacity.clamp(0, 1).logit()
    if columns["colour"] == _RGB:
        colour = dc_of(colour / (255 if row["red"].kind != "f" else 1))
    if columns["filter"]:  # Mip-Splatting's smoothing, fused in as its own exporter does.
        smoothed = torch.logaddexp(2 * scales, 2 * values["filter"].log()) / 2
        opacity, scales = (opacity.sigmoid() * (scales - smoothed).nan_to_num(0).sum(1).exp()).logit(), smoothed
        progress.note(f"{header.file.name} is from Mip-Splatting. Its 3D filter is fused into the sizes and opacities.")
    if scales.shape[1] == 2:
        scales = torch.nn.functional.pad(scales, (0, 1), value=_FLAT)
    splats = Splats(values["means"], values["wxyz"], scales, opacity, colour, values["rest"].unflatten(1, (-1, 3)))
    if row["x"].itemsize > 4:
        _check_precision(splats, header.file)
    return replace(
        splats, antialiased=header.antialiased or bool(columns["filter"]), comments=header.comments, extras=extras
    )


def _refuse_lookalikes(file: Path, names: list[str]) -> None:
    if any(name.startswith("f_anchor_feat") for name in names):
        raise InputError(
            f"{file} is a Scaffold-GS file: its rows are anchors, which mean nothing without the networks in its "
            "*_mlp.pt files. Give a .ply of explicit splats, or train one from the capture with gs-syncnoise train."
        )
    if "x" in names and not {"scale_0", "rot_0"} & set(names):
        meant = splats_near(file)
        cure = (
            f"You probably meant {meant}."
            if meant
            else (
                "Give the trainer's output, such as point_cloud/iteration_30000/point_cloud.ply or splat.ply, or make "
                "one with gs-syncnoise train."
            )
        )
        raise InputError(f"{file} is a point cloud or a mesh, not splats: its points have no scale or rotation. {cure}")


def _check_precision(splats: Splats, file: Path) -> None:
    if 2**-24 * splats.means.abs().amax(1).nanmedian() > splats.scales.amax(1).nanmedian():
        raise InputError(
            f"{file} lies so far from the origin that single precision, which viewers use, cannot place its splats. "
            "Export it in a local frame."
        )


def _read_columns(
    header: Header, columns: dict[str, list[str]], others: list[str]
) -> tuple[dict[str, Tensor], np.ndarray | None]:
    """In blocks that fit the processor's cache, so that the file is never in memory twice."""
    element = header.elements["vertex"]
    names = list(element.row.names or ())
    places = {key: np.array([names.index(name) for name in group], np.intp) for key, group in columns.items()}
    values = {key: np.empty((element.count, len(group)), np.float32) for key, group in columns.items()}
    extras = np.zeros(element.count, [(name, element.row[name].newbyteorder("<")) for name in others])
    only_normals, filled = set(others) <= set(NORMALS), []

    def take(first: int, rows: np.ndarray) -> None:
        table, part = structured_to_unstructured(rows, np.float32), slice(first, first + len(rows))
        for key, out in values.items():
            table.take(places[key], 1, out[part], "clip")
        if others and (not only_normals or table[:, [names.index(name) for name in others]].view(np.uint32).any()):
            extras[part] = rows[others]
            filled.append(first)

    if header.text:
        first = 0
        for rows in header.lines("vertex"):
            take(first, rows)
            first += len(rows)
    else:
        step = max(BLOCK_BYTES // element.row.itemsize, 1)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            starts = range(0, element.count, step)
            list(pool.map(lambda at: take(at, header.rows("vertex", at, min(at + step, element.count))), starts))
    return {key: torch.from_numpy(array) for key, array in values.items()}, extras if filled else None


def write(splats: Splats, file: BinaryIO) -> None:
    bands, extras = splats.sh_rest.shape[1], splats.extras
    names = ["x", "y", "z", *NORMALS, *_numbered("f_dc", 3), *_numbered("f_rest", 3 * bands), "opacity"]
    names += [*_numbered("scale", 3), *_numbered("rot", 4)]
    kept = list(extras.dtype.names or ()) if extras is not None else []
    row = np.dtype(
        [(name, "<f4") for name in names]
        + [(name, extras.dtype[name]) for name in kept if extras is not None and name not in names]
    )
    file.write(header_bytes(splats, [("vertex", len(splats), row)], comments_first=False))

    block = np.zeros(max(BLOCK_BYTES // row.itemsize, 1), row)
    table = np.ndarray((len(block), len(names)), "<f4", block, strides=(row.itemsize, 4))
    means, wxyz, scales, opacities, dc, rest = (values.numpy() for values in splats.tensors().values())
    for first in range(0, len(splats), len(block)):
        part = slice(first, first + len(block))
        out = table[: len(means[part])]
        out[:, :3], out[:, 6:9], out[:, -8] = means[part], dc[part], opacities[part]
        out[:, -7:-4], out[:, -4:] = scales[part], wxyz[part]
        for channel in range(3):
            out[:, 9 + channel * bands : 9 + (channel + 1) * bands] = rest[part, :, channel]
        if extras is not None:
            block[kept][: len(out)] = extras[part]
        file.write(block[: len(out)].data)
