"""Models that stay loaded, in a process that does many jobs."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Model = TypeVar("Model")

_kept: dict[Hashable, Any] | None = None


def keep_models(on: bool = True) -> None:
    """From now on, load each model once and hold it in memory. Turning this off lets them all go."""
    global _kept
    _kept = (_kept or {}) if on else None


def kept(key: Hashable, load: Callable[[], Model]) -> Model:
    if _kept is None:
        return load()
    if key not in _kept:
        _kept[key] = load()
    return _kept[key]
