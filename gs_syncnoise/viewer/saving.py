"""Saving from the page, which may name a file but not a folder."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gs_syncnoise import save
from gs_syncnoise.formats.names import WRITTEN
from gs_syncnoise.report.outputs import home_and_stem, numbered, slug
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.files import check_outputs
from gs_syncnoise.support.progress import Progress


@dataclass(frozen=True)
class Saver:
    scene: Path
    folder: Path
    inputs: Sequence[Path | None]
    overwrite: bool

    def save(self, splats: Splats, name: str, ending: str, prompt: str, progress: Progress) -> Path:
        path = self._path(name, ending, prompt)
        check_outputs([path], self.overwrite, [self.scene, *self.inputs])
        save(splats, path, self.overwrite, progress)
        return path

    def pack(self, splats: Splats, name: str, ending: str, prompt: str, progress: Progress) -> tuple[str, bytes]:
        """A file's name and content, to download."""
        with tempfile.TemporaryDirectory(prefix="gs-syncnoise-") as scratch:
            save(splats, file := Path(scratch, self._path(name, ending, prompt).name), progress=progress)
            return file.name, file.read_bytes()

    def _path(self, name: str, ending: str, prompt: str) -> Path:
        """An ending in the name counts for more than the chosen one. With no name, a free one is made."""
        if not (name := name.strip()):
            stems = numbered(f"{home_and_stem(self.scene)[1]}-{slug(prompt) or 'copy'}")
            files = (self.folder / f"{stem}{ending}" for stem in stems)
            # Another scene's run file would be taken for this one's.
            return next(file for file in files if not (file.exists() or file.with_suffix(".json").exists()))
        if name.startswith(".") or any(letter in '/\\:*?"<>|' or letter < " " for letter in name):
            raise InputError(
                f"{name} is not a plain file name. To save in another folder, start the viewer with --out."
            )
        return self.folder / (name if name.lower().endswith(WRITTEN) else f"{name}{ending}")
