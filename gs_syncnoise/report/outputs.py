"""Where the files of a run go."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from gs_syncnoise.formats.names import format_of, scene_file
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.files import check_outputs


@dataclass(frozen=True)
class Outputs:
    scene: Path | None
    """None in a dry run."""
    record: Path
    page: Path
    overwrite: bool

    @staticmethod
    def plan(
        source: Path, prompt: str, out: Path | None, dry_run: bool, overwrite: bool, cameras: Path | None
    ) -> Outputs:
        """The names to write, checked before any work. A dry run has its own, so it never blocks the real run."""

        def named(scene: Path) -> Outputs:
            mark = ".dry-run" if dry_run else ""
            record, page = (scene.with_name(f"{scene.stem}{mark}.{suffix}") for suffix in ("json", "html"))
            return Outputs(None if dry_run else scene, record, page, overwrite and out is not None)

        file = scene_file(source)
        if not file.is_file():
            raise InputError(f"{source} does not exist. Give --ply a splat file.")
        source = file.absolute().parent if file.name == "meta.json" else file
        if out is None:
            words = _clipped("-".join(re.findall(r"\w+", prompt.lower())), 60) or "edited"
            stems = (
                f"{_clipped(source.stem.removesuffix('.compressed'), 150)}-{words}{f'-{number}' if number > 1 else ''}"
                for number in count(1)
            )
            choices = (named(source.with_name(f"{stem}.ply")) for stem in stems)
            outputs = next(choice for choice in choices if not any(path.exists() for path in choice.paths))
        else:
            format_of(out)
            outputs = named(out)
        return outputs.sparing([file, cameras])

    @staticmethod
    def for_training(data: Path, out: Path, overwrite: bool) -> Outputs:
        format_of(out)
        outputs = Outputs(out, out.with_suffix(".json"), out.with_suffix(".html"), overwrite)
        own = ("transforms*.json", "sparse_pc.ply", "points3[dD].ply", "sparse/*/points3D.ply")
        return outputs.sparing([data, *(file for pattern in own for file in data.glob(pattern))])

    def sparing(self, inputs: Iterable[Path | None]) -> Outputs:
        """These outputs, once they are known to be free or replaceable, and to be none of the inputs."""
        check_outputs(self.paths, self.overwrite, inputs)
        return self

    @property
    def checkpoint(self) -> Path:
        return self.record.with_suffix(".checkpoint")

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.scene, self.record, self.page) if path]


def _clipped(text: str, size: int) -> str:
    """File systems limit a name in bytes."""
    return text.encode(errors="ignore")[:size].decode(errors="ignore").rstrip("-")
