"""The `edit` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from gs_syncnoise.models.phrases import understood
from gs_syncnoise.pipeline.presets import Preset, settings_in
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.report.outputs import Outputs
from gs_syncnoise.support import command
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.files import check_outputs


@dataclass(frozen=True)
class Flags:
    """Edit a splat file from a text prompt. Writes NAME.ply, with a record in NAME.json and a report in NAME.html."""

    ply: Path
    """The scene to edit: a .ply, .compressed.ply, .splat, .spz or .sog file, or a SOG folder."""
    prompt: str
    """What to change, as an instruction: "make it look like autumn"."""
    settings: Annotated[EditSettings, tyro.conf.arg(name="")]
    out: Path | None = None
    """The .ply, .compressed.ply, .splat or .spz to write. By default, a .ply with a free name beside the input."""
    cameras: Path | None = None
    """A cameras.json, a transforms.json or a COLMAP folder. By default, those beside the scene, or else placed ones."""
    preset: Preset = "default"
    """preview: a quick look at a prompt and seed. paper: the SyncNoise paper's recipe."""
    config: Path | None = None
    """A TOML file of settings. It overrides the preset, and flags override both."""
    save_selection: Path | None = None
    """Write the selection to this file, to use again with --selection."""
    dry_run: tyro.conf.FlagCreatePairsOff[bool] = False
    """Only show the views and the selection in a report. Loads no editor."""
    trust_cameras: tyro.conf.FlagCreatePairsOff[bool] = False
    """Use the cameras as they are, without checking that they are in the scene's frame."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, the GPU if there is one."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace outputs that exist."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show only warnings and errors."""


def _check_saving(flags: Flags, file: Path, outputs: Outputs) -> None:
    settings = flags.settings
    if not settings.selects:
        raise InputError("--save-selection has nothing to save. Add --select, --box, --masks or --selection.")
    others = (flags.ply, flags.cameras, flags.config, settings.selection, *outputs.paths)
    if any(file.resolve() == other.resolve() for other in others if other):
        raise InputError(f"{file} is another file of this run. Give --save-selection a name of its own.")
    check_outputs([file], flags.overwrite)


def _edit(argv: Sequence[str]) -> Path:
    flags = command.parse(Flags, "edit", argv, Flags(tyro.MISSING, tyro.MISSING, settings_in(argv)))
    understood(flags.settings.model, flags.prompt)
    outputs = Outputs.plan(flags.ply, flags.prompt, flags.out, flags.dry_run, flags.overwrite, flags.cameras)
    outputs.sparing([flags.config, flags.settings.selection])
    if flags.save_selection:
        _check_saving(flags, flags.save_selection, outputs)

    from gs_syncnoise.pipeline.on_files import edit_file
    from gs_syncnoise.support.progress import Progress

    progress = Progress(flags.quiet)
    edit_file(
        flags.ply,
        flags.prompt,
        flags.settings,
        outputs,
        cameras=flags.cameras,
        trust_cameras=flags.trust_cameras,
        selection_out=flags.save_selection,
        overwrite=flags.overwrite,
        device=flags.device,
        progress=progress,
    )
    if outputs.scene:
        progress.show(f"The report is {outputs.page}")
    return outputs.scene or outputs.page


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_edit, argv)


if __name__ == "__main__":
    sys.exit(main())
