"""What all settings share: they are frozen dataclasses, checked when a command's whole settings are made."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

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
