"""The `sample` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from gs_syncnoise.support import command


@dataclass(frozen=True)
class Flags:
    """Write the sample scene, a toy rabbit on a lawn."""

    out: Path = Path("rabbit.ply")
    """The file to write."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace it if it exists."""


def _sample(argv: Sequence[str]) -> Path:
    flags = command.parse(Flags, "sample", argv)

    from gs_syncnoise import sample_scene, save

    save(sample_scene(), flags.out, flags.overwrite)
    return flags.out


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_sample, argv)


if __name__ == "__main__":
    sys.exit(main())
