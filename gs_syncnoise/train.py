"""The `train` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from gs_syncnoise.pipeline.train_settings import TrainSettings
from gs_syncnoise.report.outputs import Outputs
from gs_syncnoise.support import command


@dataclass(frozen=True)
class Flags:
    """Train splats from a capture. Writes NAME.ply, with its cameras in NAME.json and a report in NAME.html.

    A run that was stopped goes on from NAME.checkpoint when the same command is given again.
    """

    data: Path
    """A COLMAP, LLFF, Mip-NeRF 360, nerfstudio or Blender capture, a folder of photos, or a video."""
    out: Path
    """The scene to write."""
    settings: Annotated[TrainSettings, tyro.conf.arg(name="")]
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, the GPU if there is one."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace outputs that exist, and the checkpoint of a different run."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show only warnings and errors."""


def _train(argv: Sequence[str]) -> Path:
    flags = command.parse(Flags, "train", argv)
    outputs = Outputs.for_training(flags.data, flags.out, flags.overwrite)

    from gs_syncnoise.pipeline.on_files import train_file
    from gs_syncnoise.support.progress import Progress

    progress = Progress(flags.quiet)
    train_file(flags.data, flags.settings, outputs, flags.device, progress)
    progress.show(f"The report is {outputs.page}")
    return flags.out


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_train, argv)


if __name__ == "__main__":
    sys.exit(main())
