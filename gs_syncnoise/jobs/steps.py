"""The steps of a job: train, edit and score.

A step's files are named after a hash of its inputs and settings. So it is done if they exist, and a result is never
replaced by a different one.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gs_syncnoise.formats.cameras import cameras_beside, locate
from gs_syncnoise.formats.names import scene_file
from gs_syncnoise.jobs.digests import Digests, digest
from gs_syncnoise.jobs.plan import Job, scene_folder
from gs_syncnoise.pipeline.score_settings import ScoreSettings
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.train_settings import TrainSettings
from gs_syncnoise.report.outputs import Outputs, home_and_stem, slug
from gs_syncnoise.support.settings import changes

_KEY = 12
"""Hexadecimal digits of the hash in a name."""


@dataclass(frozen=True)
class Step:
    job: Job
    target: Path

    @property
    def outputs(self) -> Outputs:
        return Outputs.beside(self.target, overwrite=True)

    def is_done(self) -> bool:
        return self.target.is_file() and self.outputs.record.is_file()


@dataclass(frozen=True)
class Training(Step):
    def __str__(self) -> str:
        return f"training {self.job.scene}"


@dataclass(frozen=True)
class Editing(Step):
    scene: Path

    @property
    def selection(self) -> Path | None:
        return self.target.with_suffix(".selection") if self.job.settings.selects else None

    def is_done(self) -> bool:
        return super().is_done() and (self.selection is None or self.selection.is_file())

    def __str__(self) -> str:
        return f"editing {self.job}"


@dataclass(frozen=True)
class Scoring(Step):
    edit: Editing

    @property
    def picture(self) -> Path:
        return self.target.with_suffix(".jpg")

    def record(self) -> dict[str, Any] | None:
        with suppress(FileNotFoundError, ValueError):
            return json.loads(self.target.read_bytes())
        return None

    def is_done(self) -> bool:
        """Not if a model failed to load, as it may load now."""
        return (record := self.record()) is not None and not record["unloaded"] and self.picture.is_file()

    def __str__(self) -> str:
        return f"scoring {self.job}"


class Steps:
    """Finds each job's steps in the batch's folder."""

    def __init__(self, out: Path) -> None:
        self._out, self.digests = out, Digests(out)
        self._stems: dict[Path, dict[str, str]] = {}
        self._has_musiq = find_spec("pyiqa") is not None

    def next_of(self, job: Job) -> Step:
        """The first that is not done, or else the last."""
        scene = job.source
        if job.train:
            key = self._key(job.train, TrainSettings(), data=job.source)
            training = Training(job, self._named("trained", slug(home_and_stem(job.source)[1]), key))
            if not training.is_done():
                return training
            scene = training.target
        editing = self._editing(job, scene)
        if not editing.is_done():
            return editing
        beside = None if job.cameras else cameras_beside(scene, EditSettings().views)
        key = self._key(job.scoring, ScoreSettings(), cameras=beside, musiq=self._has_musiq)
        return Scoring(job, editing.target.with_suffix(f".{key}.scores.json"), editing)

    def _editing(self, job: Job, scene: Path) -> Editing:
        file = scene_file(scene)
        cameras = locate(job.cameras) if job.cameras else cameras_beside(scene, job.settings.views)
        inputs = {"scene": file.parent if file.name == "meta.json" else file, "cameras": cameras}
        key = self._key(job.settings, EditSettings(), prompt=job.prompt, trust=job.trust_cameras, **inputs)
        words = "-".join(filter(None, (slug(job.name, 50), slug(job.variant, 30), f"seed{job.settings.seed}")))
        return Editing(job, self._named(scene_folder(job), words, key), scene)

    def _key(self, settings: Any, defaults: Any, **inputs: Any) -> str:
        """Settings at their defaults are left out, so that a setting added in a later release changes no key."""
        values = changes(settings, defaults)
        values |= {
            name: Path(value) for name, value in values.items() if name.endswith("model") and Path(value).is_absolute()
        }
        parts = [
            {name: self.digests.of(value) if isinstance(value, Path) else value for name, value in table.items()}
            for table in (values, inputs)
        ]
        return digest(parts)[:_KEY]

    def _named(self, folder: str, words: str, key: str) -> Path:
        """One result has one name: the first that it was given."""
        if (home := self._out / folder) not in self._stems:
            earlier = [*home.glob("*.ply"), *home.glob("*.checkpoint")]
            self._stems[home] = {file.stem[-_KEY:]: file.stem for file in earlier}
        return home / f"{self._stems[home].setdefault(key, f'{words}-{key}'.lstrip('-'))}.ply"
