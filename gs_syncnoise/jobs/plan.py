"""A batch file, read and checked: one job for each scene, edit, variant and seed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gs_syncnoise.models.phrases import understood
from gs_syncnoise.pipeline.presets import CONFIGS, load_settings, merge, read_toml
from gs_syncnoise.pipeline.score_settings import OFF, ScoreSettings
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.pipeline.train_settings import TrainSettings
from gs_syncnoise.report.outputs import home_and_stem, slug
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.settings import explain

MOST_JOBS = 100_000
Table = dict[str, Any]
Text = Annotated[str, Field(pattern=r"\S")]
Settings = TypeVar("Settings")


@dataclass(frozen=True, eq=False)
class Job:
    scene: str
    source: Path
    """A splat file, or with `train` a capture."""
    train: TrainSettings | None
    name: str
    prompt: str
    variant: str
    settings: EditSettings
    cameras: Path | None
    trust_cameras: bool
    scoring: ScoreSettings

    def __str__(self) -> str:
        return ", ".join(filter(None, (f"{self.scene}: {self.name}", self.variant, f"seed {self.settings.seed}")))


@dataclass(frozen=True)
class Batch:
    name: str
    out: Path
    jobs: list[Job]
    skip_absent: bool


class _Scene(BaseModel):
    """Any other key is a setting for all of its edits."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    name: Text | None = None
    data: Text | None = None
    ply: Text | None = None
    train: Table = {}
    edit: list[Table] = []


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")
    version: Annotated[int, Field(ge=1, le=1)] = 1
    out: Text | None = None
    skip_absent: bool = False
    seeds: list[int] | None = None
    edit: Table = {}
    train: Table = {}
    evaluate: Table = {}
    variant: list[Table] = []
    scene: list[Table] = []


class _Edit(BaseModel):
    """Any other key is one of the settings."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    prompt: Text
    name: Text | None = None
    preset: Any = "default"
    config: Text | None = None
    cameras: Text | None = None
    trust_cameras: bool = False
    seeds: Annotated[list[int], Field(min_length=1)] | None = None
    evaluate: Table = {}


def read_batch(
    file: Path,
    data_root: Path | None = None,
    out: Path | None = None,
    over: Table | None = None,
    only: Sequence[str] = (),
) -> Batch:
    """`over` has tables named edit, train and evaluate, which override all that the file says."""
    home = file.parent
    if not file.exists() and (shipped := CONFIGS / f"{file}.toml").is_file():
        file, home = shipped, Path()
    root, over = (data_root or home).expanduser().absolute(), over or {}
    if data_root and not root.is_dir():
        raise InputError(f"{data_root} is not a folder. Give --data-root the folder that the file's paths start from.")
    table = merge({}, read_toml(file))
    with _at(str(file)):
        whole, jobs = _File(**table), list[Job]()
        if not whole.scene:
            raise InputError("it has no [[scene]].")
        folders: dict[str, str] = {}
        for number, entry in enumerate(whole.scene, 1):
            with _at(f"scene {entry.get('name') or number}"):
                found = _jobs_of(_Scene(**merge({}, entry)), whole, over, root, MOST_JOBS - len(jobs))
                if (folder := scene_folder(found[0])) in folders:
                    raise InputError(f"its results would mix with those of {folders[folder]}. Give it another name.")
                folders[folder] = found[0].scene
                chosen = [job for job in found if not only or any(_is_named(job, pattern) for pattern in only)]
                for job in chosen:
                    _check_inputs(job)
                jobs += chosen
        if unmatched := [pattern for pattern in only if not any(_is_named(job, pattern) for job in jobs)]:
            raise InputError(f"--only {unmatched[0]} names nothing. The scenes are {', '.join(folders.values())}.")
        if not any(job.source.exists() for job in jobs):
            raise InputError(f"none of its scenes is there, such as {jobs[0].source}. Check --data-root.")
        out = out.absolute() if out else _path(root, whole.out or f"runs/{file.stem}")
        if any(job.source.resolve() == out.resolve() for job in jobs):
            raise InputError(f"{out} is a scene's own folder. Give the results a folder of their own.")
    return Batch(file.stem, out, jobs, whole.skip_absent)


def scene_folder(job: Job) -> str:
    return slug(job.scene) or "scene"


def _jobs_of(scene: _Scene, whole: _File, over: Table, root: Path, room: int) -> list[Job]:
    if (scene.data is None) == (scene.ply is None):
        raise InputError('give it either data = "a capture to train from" or ply = "a splat file".')
    if not scene.edit:
        raise InputError("it has no [[scene.edit]].")
    source = _path(root, scene.data or scene.ply or "")
    train = _made(TrainSettings, "train", merge(merge(whole.train, scene.train), over.get("train", {})))
    first = merge({"evaluate": whole.evaluate} | ({} if whole.seeds is None else {"seeds": whole.seeds}), whole.edit)
    last = merge(over.get("edit", {}), {"evaluate": over.get("evaluate", {})})
    jobs: dict[tuple[Any, ...], Job] = {}
    for number, entry in enumerate(scene.edit, 1):
        for row, variant in _variants(whole):
            with _at(f"edit {number}{f', variant {row}' if row else ''}"):
                edit = _Edit(**_layered(first, scene.model_extra or {}, entry, variant, last))
                settings, scoring = _settings_of(edit, root)
                for seed in edit.seeds or [settings.seed]:
                    key = (edit.name or edit.prompt, row, seed)
                    if key in jobs:
                        raise InputError(f"{jobs[key]} is there twice. Remove one, or give each edit its own name.")
                    if len(jobs) == room:
                        raise InputError(f"the batch has more than {MOST_JOBS:,} jobs. Split the file.")
                    jobs[key] = Job(
                        scene.name or home_and_stem(source)[1],
                        source,
                        train if scene.data else None,
                        edit.name or edit.prompt,
                        edit.prompt,
                        row,
                        replace(settings, seed=seed),
                        _path(root, edit.cameras) if edit.cameras else None,
                        edit.trust_cameras,
                        scoring,
                    )
    return list(jobs.values())


def _variants(whole: _File) -> Iterator[tuple[str, Table]]:
    for variant in whole.variant:
        if not str(variant.get("name", "")).strip():
            raise InputError("a [[variant]] has no name. Give each the name of its row in the table.")
        yield str(variant["name"]), {key: value for key, value in variant.items() if key != "name"}
    if not whole.variant:
        yield "", {}


def _layered(*layers: Table) -> Table:
    """Each overrides those before. `seed` and `seeds` are one setting."""
    merged: Table = {}
    for layer in layers:
        if "seed" in layer and "seeds" in layer:
            raise InputError("give seed or seeds, not both.")
        if "seed" in layer:
            merged.pop("seeds", None)
        merged = merge(merged, layer)
    return merged


def _settings_of(edit: _Edit, root: Path) -> tuple[EditSettings, ScoreSettings]:
    settings = load_settings(edit.preset, edit.config and _path(root, edit.config), **edit.model_extra or {})
    files: Table = {
        name: _path(root, str(file)) for name in ("masks", "selection") if (file := getattr(settings, name))
    }
    settings = replace(settings, model=model_under(root, settings.model), **files)
    scoring = _made(ScoreSettings, "evaluate", {"between": True} | edit.evaluate)
    models: Table = {name: model_under(root, getattr(scoring, name)) for name in ("clip_model", "iqa_model")}
    return settings, replace(scoring, **models)


def _made(kind: type[Settings], name: str, values: Table) -> Settings:
    try:
        return kind(**values)
    except ValidationError as error:
        raise InputError(f"[{name}]: {explain(error, kind())}") from error


def _path(root: Path, text: str) -> Path:
    if any(letter < " " for letter in text):
        raise InputError(f"the path {text!r} holds a control character. Write / for \\, or put it in single quotes.")
    return root / Path(text.replace("\\", "/")).expanduser()


def model_under(root: Path, name: str) -> str:
    """The full path if it names a folder, as a worker may start from another."""
    return str(folder) if name not in ("pocket", OFF, "") and (folder := _path(root, name)).is_dir() else name


def _check_inputs(job: Job) -> None:
    if not job.source.exists():
        return
    understood(job.settings.model, job.prompt)
    for file in (job.cameras, job.settings.masks, job.settings.selection):
        if file and not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")


def _is_named(job: Job, pattern: str) -> bool:
    names = (job.scene.casefold(), f"{job.scene}/{job.name}".casefold())
    return any(name == pattern.casefold() or fnmatchcase(name, pattern.casefold()) for name in names)


@contextmanager
def _at(place: str) -> Iterator[None]:
    """Say where in the file a problem lies."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}") from error
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
