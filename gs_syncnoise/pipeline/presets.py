"""Settings from a preset, then a TOML file, then single values."""

import argparse
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import ValidationError

import gs_syncnoise
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.settings import explain

Preset = Literal["default", "preview", "paper"]
CONFIGS = Path(gs_syncnoise.__path__[-1], "configs")


def load_settings(preset: Preset = "default", config: str | PathLike[str] | None = None, **values: Any) -> EditSettings:
    """`config` overrides the preset, and `values` override both, as in `views=12, fit={"steps": 100}`."""
    if preset not in get_args(Preset):
        raise InputError(f"There is no preset {preset!r}. Choose from {', '.join(get_args(Preset))}.")
    merged = _preset(preset)
    if config is not None:
        merged = merge(merged, read_toml(Path(config)))
    try:
        return EditSettings(**merge(merged, values))
    except ValidationError as error:
        problem = explain(error, EditSettings())
        raise InputError(f"{config}: {problem}" if config else problem) from error


def settings_in(argv: Sequence[str]) -> EditSettings:
    """A command's preset and file are read first, as they set the defaults of its other flags."""
    early = argparse.ArgumentParser("gs-syncnoise", add_help=False, allow_abbrev=False)
    early.add_argument("--preset", default="default")
    early.add_argument("--config")
    known = early.parse_known_args(argv)[0]
    return load_settings(known.preset, known.config)


def previewed(settings: EditSettings) -> EditSettings:
    """These settings, with all left out that the preview preset leaves out."""
    quick = merge(asdict(settings), _preset("preview"))
    quick = merge(quick, {"together": {"enabled": True}, "fit": {"steps": 0, "lpips_weight": 0}})
    return EditSettings(**merge(quick, {"views": min(settings.views, quick["views"])}))


def _preset(name: str) -> dict[str, Any]:
    return read_toml(CONFIGS / "presets" / f"{name}.toml")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Correct it, or save it as UTF-8.") from error


def merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Names may be spelt as in flags, with hyphens."""
    merged = dict(base)
    for key, value in over.items():
        name = key.replace("-", "_")
        below = merged.get(name)
        merged[name] = merge(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return merged
