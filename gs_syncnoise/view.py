"""The `view` command."""

import os
import sys
import threading
import time
import webbrowser
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import tyro

from gs_syncnoise.formats.names import format_of
from gs_syncnoise.pipeline.presets import Preset, settings_in
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.support import command
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.files import check_outputs


@dataclass(frozen=True)
class Flags:
    """Open a splat file in the browser, to select, preview, edit, compare and save. Stop it with Ctrl+C."""

    file: tyro.conf.Positional[Path]
    """The scene: a .ply, .compressed.ply, .splat, .spz or .sog file, or a SOG folder."""
    settings: Annotated[EditSettings, tyro.conf.arg(name="")]
    port: int = 8080
    """If it is taken, the next free one is used."""
    host: str = "127.0.0.1"
    """The address to listen on. Any other lets everyone who can reach it in."""
    browser: bool = True
    """Open the page in the default browser."""
    prompt: str = ""
    """The prompt to start with."""
    out: Path | None = None
    """The name that Save starts with, and the folder that it writes to. By default, the scene's folder."""
    cameras: Path | None = None
    """A cameras.json, a transforms.json or a COLMAP folder. By default, those beside the scene, or else placed ones."""
    preset: Preset = "default"
    """What Apply runs."""
    config: Path | None = None
    """A TOML file of settings. It overrides the preset, and flags override both."""
    most_shown: int = 1_000_000
    """A larger scene is drawn thinned to this many splats. All are edited and saved."""
    trust_cameras: tyro.conf.FlagCreatePairsOff[bool] = False
    """Use the cameras as they are, without checking that they are in the scene's frame."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, the GPU if there is one."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Let Save replace a file that exists. It never replaces the input."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show only warnings and errors."""


def _view(argv: Sequence[str]) -> object:
    flags = command.parse(Flags, "view", argv, Flags(tyro.MISSING, settings_in(argv)))
    if flags.out:
        format_of(flags.out)
        check_outputs([flags.out], flags.overwrite, [flags.file])
    if flags.most_shown < 1000:
        raise InputError(f"--most-shown {flags.most_shown} is too few. Give at least 1000.")
    if not find_spec("viser"):
        raise InputError('The viewer needs viser. Run pip install "gs-syncnoise[viewer]".')

    from gs_syncnoise.support.progress import Progress
    from gs_syncnoise.viewer.opening import open_viewer

    progress = Progress(flags.quiet)
    app = open_viewer(
        flags.file,
        flags.settings,
        host=flags.host,
        port=flags.port,
        prompt=flags.prompt,
        out=flags.out,
        cameras=flags.cameras,
        trust_cameras=flags.trust_cameras,
        most_shown=flags.most_shown,
        device=flags.device,
        overwrite=flags.overwrite,
        progress=progress,
    )
    with closing(app), suppress(KeyboardInterrupt):
        progress.show("The viewer is at this address. Stop it with Ctrl+C.")
        print(app.server.url, flush=True)
        # With no desktop, Python would start a text browser in this terminal.
        if flags.browser and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)):
            threading.Thread(target=webbrowser.open, args=[app.server.url], daemon=True).start()
        while True:
            time.sleep(3600)
    return app.saved or "Nothing was saved."


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_view, argv)


if __name__ == "__main__":
    sys.exit(main())
