"""The one door to every splat format."""

import struct
import zipfile
import zlib
from os import PathLike
from pathlib import Path

import numpy as np
import zstandard
from plyfile import PlyParseError

from gs_syncnoise.formats.names import format_of, scene_file
from gs_syncnoise.formats.splats import compressed_ply, dot_splat, ply, sog, spz
from gs_syncnoise.formats.splats.elements import read_header
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError, first_line
from gs_syncnoise.support.files import check_outputs, staged
from gs_syncnoise.support.progress import Progress

_WRITERS = {".ply": ply, ".compressed.ply": compressed_ply, ".splat": dot_splat, ".spz": spz}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, RuntimeError, struct.error)
_UNPACKING = (PlyParseError, zipfile.BadZipFile, zlib.error, zstandard.ZstdError)


def load(path: str | PathLike[str], progress: Progress | None = None) -> Splats:
    """Read a PLY, compressed PLY, .splat, SPZ or SOG file, or a SOG folder. The content decides, not the name."""
    file = scene_file(Path(path))
    try:
        with np.errstate(all="ignore"):
            return _read(file, progress or Progress())
    except InputError:
        raise
    except (OSError, *_DAMAGE, *_UNPACKING) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{error.filename or file} cannot be read: {error.strerror}. Check the path.") from error
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(f"{file} is cut off or damaged: {cause}. Copy or export it again.") from error


def _read(file: Path, progress: Progress) -> Splats:
    with file.open("rb") as opened:
        start = opened.read(4)
    if file.suffix.lower() == ".splat" and not start.startswith((b"ply\n", b"ply\r")):  # It has no signature.
        return dot_splat.read(file)
    if start.startswith(b"ply"):
        header = read_header(file)
        return compressed_ply.read(header) if "chunk" in header.elements else ply.read(header, progress)
    if start.startswith((b"\x1f\x8b", b"NGSP")):
        return spz.read(file, progress)
    if start.startswith(b"PK") or file.suffix.lower() == ".json":
        return sog.read(file, progress)
    raise InputError(f"{file} is not a splat PLY, .splat, SPZ or SOG file. Export the scene as one of those.")


def check_storable(splats: Splats, path: Path) -> None:
    """Refuse, before work that may make the splats finer, a scene that this format would ruin."""
    if format_of(path) == ".spz":
        spz.fraction_bits(splats[splats.drawable()], path, headroom=2)


def save(splats: Splats, path: str | PathLike[str], overwrite: bool = False, progress: Progress | None = None) -> None:
    """Write the format that the name ends in. The file appears whole or not at all. Notes say what was lost."""
    path, progress = Path(path), progress or Progress()
    check_outputs([path], overwrite)
    with staged(path.parent, overwrite) as scratch:
        write(as_stored(splats, path, progress), scratch / path.name)


def as_stored(splats: Splats, path: Path, progress: Progress) -> Splats:
    """The rows that will go into a file of this name, with a note of what its format does to them."""
    splats, kind = splats.map(lambda values: values.detach().float().cpu()), format_of(path)
    names = splats.extras.dtype.names if splats.extras is not None else None
    if kind == ".ply":
        if unknown := [name for name in names or () if name not in ply.NORMALS]:
            progress.note(
                f"{path.name} keeps {len(unknown)} properties that are not part of 3DGS, such as {unknown[0]}. Strict "
                "viewers, such as INRIA's, need them dropped: run gs-syncnoise convert with --drop-extras."
            )
        return splats
    if not (good := splats.drawable()).any():
        raise InputError(f"{path} cannot be written: no splat has usable numbers. Export the scene again.")
    if kind == ".spz":
        spz.fraction_bits(splats[good], path)
    losses = _WRITERS[kind].losses(splats)
    losses += [f"drops the properties {', '.join(names[:4])}{', ...' * (len(names) > 4)}"] if names else []
    losses += [f"leaves out {int((~good).sum()):,} splats whose values are not numbers"] if not good.all() else []
    progress.note(f"{path.name} is lossy: it {'; '.join(losses)}.")
    return splats if good.all() else splats[good]


def write(splats: Splats, file: Path) -> None:
    """Write what `as_stored` gave, in place."""
    with file.open("wb") as opened:
        _WRITERS[format_of(file)].write(splats, opened)
