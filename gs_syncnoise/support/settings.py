"""What all settings share: they are frozen dataclasses, checked when a command's whole settings are made."""

from dataclasses import asdict
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, revalidate_instances="always")

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Steps = Annotated[int, Field(ge=1, le=1000)]
Timestep = Annotated[int, Field(ge=0, le=1000)]
Pixels = Annotated[int, Field(ge=32, le=8192)]


def _has_length(direction: tuple[float, float, float]) -> tuple[float, float, float]:
    if not any(direction):
        raise ValueError("a direction cannot be 0 0 0")
    return direction


Up = Annotated[tuple[float, float, float], AfterValidator(_has_length)]


def explain(error: ValidationError, defaults: Any = None) -> str:
    """The first thing wrong with some settings, in words. A misspelt name is looked up among the `defaults`."""
    problem = error.errors()[0]
    name = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        known = _flat(asdict(defaults)) if defaults else {}
        nearest = get_close_matches(name, [*known, *{key.partition(".")[0] for key in known}], 1, 0)
        return f"there is no setting {name}." + "".join(f" The nearest is {key}." for key in nearest)
    if problem["type"] == "missing" and isinstance(problem["loc"][-1], str):
        return f"{name} is missing."
    if problem["type"] == "string_pattern_mismatch":
        return f"{name} is empty."
    if problem["type"] == "list_type" and isinstance(problem["input"], dict):
        return f"{name} is a list of tables, so its heading needs double brackets."
    if problem["type"] == "dict_type" and isinstance(problem["input"], list):
        return f"{name} is one table, so its heading needs single brackets."
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name} cannot be {problem['input']!r}: {cause}." if name else f"{cause}."


def changes(settings: Any, base: Any) -> dict[str, Any]:
    """The values in which some settings differ from others, under names such as `fit.steps`."""
    others = _flat(asdict(base))
    return {name: value for name, value in _flat(asdict(settings)).items() if value != others[name]}


def _flat(table: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= {f"{key}.{name}": inner for name, inner in value.items()} if isinstance(value, dict) else {key: value}
    return flat
