"""The measures that `evaluate` reports, and how they are written. Imports no torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Measure:
    title: str
    style: str
    """A format specification."""
    better: Literal["higher", "lower", ""] = ""

    @property
    def heading(self) -> str:
        return self.title + {"higher": " ↑", "lower": " ↓", "": ""}[self.better]

    def text(self, value: float | None) -> str:
        return "missing" if value is None else format(value, self.style)


PAPERS = {
    "clip_score": Measure("CLIP score", ".2%", "higher"),
    "clip_direction": Measure("CLIP text-image direction", ".2%", "higher"),
    "clip_temporal_edit": Measure("CLIP temporal direction (edit)", ".2%", "higher"),
    "clip_temporal_motion": Measure("CLIP temporal direction (motion)", ".2%", "higher"),
    "clip_iqa": Measure("CLIP-IQA", ".3f", "higher"),
    "musiq": Measure("MUSIQ", ".3f", "higher"),
}
OURS = {
    "disagreement": Measure("Disagreement", ".2f", "lower"),
    "disagreement_before": Measure("Disagreement before the edit", ".2f"),
    "change_outside": Measure("Change outside the selection", ".2f", "lower"),
    "detail_kept": Measure("Detail kept", ".3f", "higher"),
}
MEASURES = PAPERS | OURS
