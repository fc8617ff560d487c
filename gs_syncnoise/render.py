"""The `render` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from gs_syncnoise.support import command


@dataclass(frozen=True)
class Flags:
    """Draw a splat file as PNG stills in a folder, or as a video."""

    ply: Path
    """The scene to draw."""
    out: Path
    """A folder, or FILE.mp4."""
    cameras: Path | None = None
    """A cameras.json, a transforms.json, a COLMAP folder or an edit's NAME.json. By default, a turntable."""
    size: int = 512
    """The longer side of a view in pixels."""
    depth: tyro.conf.FlagCreatePairsOff[bool] = False
    """Add depth: NAME.depth.npy and NAME.depth.png beside each still, or a second half to the video."""
    views: int | None = None
    """How many views the turntable has. By default, 24 stills or 120 video frames."""
    up: tuple[float, float, float] | None = None
    """The scene's up direction, for the turntable. By default it is found."""
    trust_cameras: tyro.conf.FlagCreatePairsOff[bool] = False
    """Use the cameras as they are, without checking that they are in the scene's frame."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, the GPU if there is one."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace outputs that exist."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show only warnings and errors."""


def _render(argv: Sequence[str]) -> Path:
    flags = command.parse(Flags, "render", argv)

    from gs_syncnoise import load
    from gs_syncnoise.pipeline.cameras import given_cameras, naming
    from gs_syncnoise.pipeline.render import render_to_files
    from gs_syncnoise.support.progress import Progress

    progress = Progress(flags.quiet)
    splats = load(flags.ply, progress)
    with naming(flags.ply, flags.cameras):
        cameras = given_cameras(splats, flags.cameras, flags.ply, flags.trust_cameras, progress, any_views=True)
        render_to_files(
            splats,
            flags.out,
            cameras,
            size=flags.size,
            views=flags.views,
            up=flags.up,
            depth=flags.depth,
            device=flags.device,
            overwrite=flags.overwrite,
            progress=progress,
        )
    return flags.out


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_render, argv)


if __name__ == "__main__":
    sys.exit(main())
