"""The `evaluate` command."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from gs_syncnoise.pipeline.score_settings import ScoreSettings
from gs_syncnoise.report.outputs import scores_file
from gs_syncnoise.support import command
from gs_syncnoise.support.files import check_outputs, staged


@dataclass(frozen=True)
class Flags:
    """Score an edit on views that it did not use. Prints a table, and writes NAME.scores.json."""

    original: Path
    """The scene before the edit, or a folder of pictures of it."""
    edited: Path
    """The scene after, or a folder of pictures of the same views."""
    settings: Annotated[ScoreSettings, tyro.conf.arg(name="")]
    cameras: Path | None = None
    """The views to score, less any that the edit used. By default, views between the scene's cameras or a turntable."""
    selection: Path | None = None
    """What the edit was meant to change, from --save-selection."""
    out: Path | None = None
    """The JSON file to write. By default, a free name beside the edited scene."""
    trust_cameras: tyro.conf.FlagCreatePairsOff[bool] = False
    """Use the cameras as they are, without checking that they are in the scene's frame."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. By default, the GPU if there is one."""
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False
    """Replace --out if it exists."""
    quiet: tyro.conf.FlagCreatePairsOff[bool] = False
    """Show no progress."""


def _evaluate(argv: Sequence[str]) -> str:
    flags = command.parse(Flags, "evaluate", argv)
    out = scores_file(flags.original, flags.edited, flags.out)
    records = [side.with_suffix(".json") for side in (flags.original, flags.edited) if side.is_file()]
    check_outputs([out], flags.overwrite, [flags.original, flags.edited, flags.cameras, flags.selection, *records])

    from gs_syncnoise import score_edit
    from gs_syncnoise.report.scores import score_table, write_scores
    from gs_syncnoise.support.progress import Progress

    scores = score_edit(
        flags.original,
        flags.edited,
        flags.settings,
        cameras=flags.cameras,
        trust_cameras=flags.trust_cameras,
        selection=flags.selection,
        device=flags.device,
        progress=Progress(flags.quiet),
    )
    with staged(out.parent, flags.overwrite) as scratch:
        write_scores(scores, flags.original, flags.edited, scratch / out.name)
    return f"{score_table(scores)}\n{out}"


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(_evaluate, argv)


if __name__ == "__main__":
    sys.exit(main())
