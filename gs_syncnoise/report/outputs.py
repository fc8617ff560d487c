"""Where the files of a run go."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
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
        folder, stem = home_and_stem(file)
        if out is None:
            choices = (named(folder / f"{name}.ply") for name in numbered(f"{stem}-{slug(prompt) or 'edited'}"))
            outputs = next(choice for choice in choices if not any(path.exists() for path in choice.paths))
        else:
            format_of(out)
            outputs = named(out)
        return outputs.sparing([file, cameras])

    @staticmethod
    def beside(scene: Path, overwrite: bool) -> Outputs:
        return Outputs(scene, scene.with_suffix(".json"), scene.with_suffix(".html"), overwrite)

    @staticmethod
    def for_training(data: Path, out: Path, overwrite: bool) -> Outputs:
        format_of(out)
        outputs = Outputs.beside(out, overwrite)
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


def scores_file(original: Path, edited: Path, out: Path | None) -> Path:
    for flag, side in (("--original", original), ("--edited", edited)):
        if not side.exists():
            raise InputError(f"{side} does not exist. Give {flag} a splat file or a folder of pictures.")
    if out is None:
        folder, stem = home_and_stem(edited)
        return next(file for name in numbered(stem) if not (file := folder / f"{name}.scores.json").exists())
    if out.suffix.lower() != ".json":
        raise InputError(f"{out}: scores are written as JSON. Give --out a name such as scores.json.")
    return out


def home_and_stem(source: Path) -> tuple[Path, str]:
    """Where files that are named after a scene or a folder go, and how their names start."""
    if source.name in ("", "..", "meta.json"):
        source = source.absolute().parent if source.name == "meta.json" else source.resolve()
    return source.parent, _clipped(source.stem.removesuffix(".compressed"), 150)


def slug(text: str, size: int = 60) -> str:
    """Users' text as part of a file name."""
    return _clipped("-".join(re.findall(r"\w+", text.lower())), size)


def numbered(stem: str) -> Iterator[str]:
    return (f"{stem}-{number}" if number > 1 else stem for number in count(1))


def _clipped(text: str, size: int) -> str:
    """File systems limit a name in bytes."""
    return text.encode(errors="ignore")[:size].decode(errors="ignore").rstrip("-")
