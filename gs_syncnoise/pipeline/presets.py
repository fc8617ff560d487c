"""Settings from a preset, then a TOML file, then single values."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import ValidationError

import gs_syncnoise
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.settings import explain

Preset = Literal["default", "preview", "paper"]


def load_settings(preset: Preset = "default", config: str | PathLike[str] | None = None, **values: Any) -> EditSettings:
    """`config` overrides the preset, and `values` override both, as in `views=12, fit={"steps": 100}`."""
    if preset not in get_args(Preset):
        raise InputError(f"There is no preset {preset!r}. Choose from {', '.join(get_args(Preset))}.")
    merged = _read(Path(gs_syncnoise.__path__[-1], "configs", f"{preset}.toml"))
    if config is not None:
        merged = _merge(merged, _read(Path(config)))
    try:
        return EditSettings(**_merge(merged, values))
    except ValidationError as error:
        problem = explain(error, EditSettings())
        raise InputError(f"{config}: {problem}" if config else problem) from error


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Correct it, or save it as UTF-8.") from error


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Names may be spelt as in flags, with hyphens."""
    merged = dict(base)
    for key, value in over.items():
        name = key.replace("-", "_")
        below = merged.get(name)
        merged[name] = _merge(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return merged
