"""Splat PLY: read by property name, written as the INRIA trainer's exact row."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from plyfile import PlyData, PlyElement, PlyElementParseError, PlyParseError

from gs_syncnoise.formats.names import check_suffix
from gs_syncnoise.scene.harmonics import REST_COUNTS
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError, first_line
from gs_syncnoise.support.files import check_outputs, staged


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{index}" for index in range(count)]


def _columns(rest: int) -> dict[str, list[str]]:
    """The properties behind each field of Splats, in the order of the INRIA row."""
    return {
        "means": ["x", "y", "z"],
        "sh_dc": _numbered("f_dc", 3),
        "sh_rest": _numbered("f_rest", rest),
        "logit_opacities": ["opacity"],
        "log_scales": _numbered("scale", 3),
        "wxyz": _numbered("rot", 4),
    }


def load(path: str | PathLike[str]) -> Splats:
    """Read a splat PLY of degree 0 to 3."""
    rows = _read_rows(Path(path))
    names = [name for name in rows.dtype.names or () if not rows.dtype[name].hasobject]
    rest = sum(name.startswith("f_rest_") for name in names)
    columns = _columns(rest)
    if "x" in names and not {"scale_0", "rot_0"} & set(names):
        raise InputError(
            f"{path} is a point cloud or a mesh, not splats: its points have no scale or rotation. Give the "
            "trainer's output, such as point_cloud/iteration_30000/point_cloud.ply or splat.ply."
        )
    if missing := [name for group in columns.values() for name in group if name not in names]:
        raise InputError(f"{path} lacks {', '.join(missing)}. Export the scene as an uncompressed 3DGS .ply.")
    if rest / 3 not in REST_COUNTS:
        raise InputError(
            f"{path} has {rest} f_rest properties, where degrees 0 to 3 have 0, 9, 24 or 45. "
            "Export it with spherical harmonics of degree 3 at most."
        )
    if len(rows) == 0:
        raise InputError(f"{path} holds no splats. Export the scene again.")

    def read(group: list[str]) -> torch.Tensor:
        if not group:
            return torch.empty(len(rows), 0)
        return torch.from_numpy(np.array(structured_to_unstructured(rows[group]), np.float32, order="C"))

    values: dict[str, Any] = {field: read(group) for field, group in columns.items()}
    values["logit_opacities"] = values["logit_opacities"][:, 0]
    values["sh_rest"] = values["sh_rest"].view(len(rows), 3, rest // 3).mT.contiguous()  # Stored channel by channel.
    return Splats(**values)


def _read_rows(path: Path) -> np.ndarray:
    try:
        return np.asarray(PlyData.read(path)["vertex"].data)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except PlyElementParseError as error:
        raise InputError(f"{path} is cut off or damaged ({first_line(error)}). Copy or export it again.") from error
    except (PlyParseError, KeyError, ValueError, OverflowError, MemoryError) as error:
        raise InputError(
            f"{path} is not a splat PLY file, or its header is damaged ({first_line(error)}). "
            "Export the scene as an uncompressed 3DGS .ply."
        ) from error


def save(splats: Splats, path: str | PathLike[str], overwrite: bool = False) -> None:
    """Write a binary PLY that the strictest viewers open. The file appears whole or not at all."""
    path = Path(path)
    check_suffix(path)
    check_outputs([path], overwrite)
    count = len(splats)
    columns = _columns(3 * splats.sh_rest.shape[1])
    values = splats.tensors() | {"sh_rest": splats.sh_rest.mT}
    blocks = [values[field].detach().float().cpu().reshape(count, len(group)) for field, group in columns.items()]
    names = [name for group in columns.values() for name in group]
    blocks.insert(1, torch.zeros(count, 3))
    names[3:3] = ["nx", "ny", "nz"]
    rows = torch.cat(blocks, 1).numpy().view([(name, np.float32) for name in names])[:, 0]
    with staged(path.parent, overwrite) as scratch:
        PlyData([PlyElement.describe(rows, "vertex")], byte_order="<").write(scratch / path.name)
