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
    if problem["type"] == "unexpected_keyword_argument" and defaults:
        table = asdict(defaults)
        nested = [f"{key}.{inner}" for key, value in table.items() if isinstance(value, dict) for inner in value]
        return f"there is no setting {name}. The nearest is {get_close_matches(name, [*table, *nested], 1, 0)[0]}."
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{name} cannot be {problem['input']!r}: {cause}." if name else f"{cause}."
