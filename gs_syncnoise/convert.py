"""The `convert` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import tyro

from gs_syncnoise.formats.names import format_of
from gs_syncnoise.support import command
from gs_syncnoise.support.files import check_outputs


@dataclass(frozen=True)
class Flags:
    """Write a splat file in another format."""

    source: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="IN")]
    """A .ply, .compressed.ply, .splat, .spz or .sog file, or a SOG folder."""
    out: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="OUT")]
    """Its ending names the format: .ply, .compressed.ply, .splat or .spz."""
    drop_extras: tyro.conf.FlagCreatePairsOff[bool] = False
    """Leave out the properties that are not part of 3DGS, as strict viewers need."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace OUT if it exists."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show only warnings and errors."""


def _convert(argv: Sequence[str]) -> Path:
    flags = command.parse(Flags, "convert", argv)
    format_of(flags.out)
    check_outputs([flags.out], flags.overwrite, inputs=[flags.source])

    from gs_syncnoise import load, save
    from gs_syncnoise.support.progress import Progress

    progress = Progress(flags.quiet)
    splats = load(flags.source, progress)
    save(replace(splats, extras=None) if flags.drop_extras else splats, flags.out, flags.overwrite, progress)
    return flags.out


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_convert, argv)


if __name__ == "__main__":
    sys.exit(main())
