"""The `edit` command."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from gs_syncnoise.models.phrases import understood
from gs_syncnoise.pipeline.presets import Preset, load_settings
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.report.outputs import Outputs
from gs_syncnoise.support import command
from gs_syncnoise.support.errors import InputError, SceneError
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


def _parse(argv: Sequence[str]) -> Flags:
    """The preset and the file come first, as they set the defaults of the other flags."""
    early = argparse.ArgumentParser("gs-syncnoise edit", add_help=False, allow_abbrev=False)
    early.add_argument("--preset", default="default")
    early.add_argument("--config")
    known = early.parse_known_args(argv)[0]
    defaults = Flags(tyro.MISSING, tyro.MISSING, load_settings(known.preset, known.config))
    return command.parse(Flags, "edit", argv, defaults)


def _check_saving(flags: Flags, file: Path, outputs: Outputs) -> None:
    settings = flags.settings
    if not (settings.select or settings.box or settings.masks or settings.selection):
        raise InputError("--save-selection has nothing to save. Add --select, --box, --masks or --selection.")
    others = (flags.ply, flags.cameras, flags.config, settings.selection, *outputs.paths)
    if any(file.resolve() == other.resolve() for other in others if other):
        raise InputError(f"{file} is another file of this run. Give --save-selection a name of its own.")
    check_outputs([file], flags.overwrite)


def _edit(argv: Sequence[str]) -> Path:
    flags = _parse(argv)
    understood(flags.settings.model, flags.prompt)
    outputs = Outputs.plan(flags.ply, flags.prompt, flags.out, flags.dry_run, flags.overwrite, flags.cameras)
    outputs.sparing([flags.config, flags.settings.selection])
    if flags.save_selection:
        _check_saving(flags, flags.save_selection, outputs)

    from gs_syncnoise import cameras_for, edit_scene, load, load_cameras, save_selection
    from gs_syncnoise.formats.cameras import cameras_beside
    from gs_syncnoise.formats.splats.files import check_storable
    from gs_syncnoise.report.writing import write_run
    from gs_syncnoise.support.progress import Progress

    progress = Progress(flags.quiet)
    splats = load(flags.ply, progress)
    if outputs.scene:
        check_storable(splats, outputs.scene)
    source = flags.cameras
    if source is None and flags.settings.up is None and (source := cameras_beside(flags.ply, flags.settings.views)):
        progress.show(f"Using the cameras in {source}. To have views placed instead, give --up.")
    try:
        if source is None or flags.trust_cameras:
            cameras = load_cameras(source) if source else None
        else:
            cameras = cameras_for(splats, source, flags.ply, progress=progress)
        edit = edit_scene(
            splats,
            flags.prompt,
            flags.settings,
            cameras=cameras,
            device=flags.device,
            dry_run=flags.dry_run,
            progress=progress,
        )
    except SceneError as error:
        raise InputError(f"{flags.ply}{f' with {source}' if source else ''}: {error}") from error
    write_run(edit, flags.ply, outputs, progress)
    if flags.save_selection and edit.selection is not None:
        save_selection(edit.selection, splats, flags.save_selection, flags.overwrite)
    if outputs.scene:
        progress.show(f"The report is {outputs.page}")
    return outputs.scene or outputs.page


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_edit, argv)


if __name__ == "__main__":
    sys.exit(main())
