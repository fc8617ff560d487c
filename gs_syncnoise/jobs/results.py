"""Where a job stands, as read from the batch's folder."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from gs_syncnoise.jobs.plan import Job
from gs_syncnoise.jobs.steps import Scoring, Step, Steps
from gs_syncnoise.support.errors import InputError


@dataclass(frozen=True)
class Result:
    job: Job
    status: Literal["done", "failed", "absent", "not run"]
    step: Step | None = None
    """The one that it has reached."""
    cause: str = ""
    scores: dict[str, Any] = field(default_factory=dict)
    """Its scores file, less the lists of views."""
    seconds: float | None = None
    """Of the edit alone, without loading models."""
    notes: list[str] = field(default_factory=list)

    @property
    def shared_cause(self) -> str:
        """For files that get passed around: without the folders above the scene and the results."""
        cause = self.cause
        for path in (self.step and self.step.target.parent, self.job.source, self.job.cameras):
            if path and path.parent != path.parent.parent:
                cause = cause.replace(f"{path.parent}{os.sep}", "")
        return cause

    def value(self, measure: str) -> float | None:
        return self.scores.get("scores", {}).get(measure)


def result_of(job: Job, steps: Steps, failures: dict[Path, str]) -> Result:
    if not job.source.exists():
        return Result(job, "absent", cause=f"{job.source} does not exist.")
    try:
        step = steps.next_of(job)
    except (InputError, OSError) as error:
        return Result(job, "failed", cause=str(error))
    if step.target in failures:
        return Result(job, "failed", step, failures[step.target])
    if not (isinstance(step, Scoring) and (scores := step.record())):
        return Result(job, "not run", step)
    try:
        run = json.loads(step.edit.outputs.record.read_bytes())
        seconds = sum(time for stage, time in run["seconds"].items() if stage != "Loading models")
    except (OSError, ValueError, KeyError):
        return Result(job, "failed", cause=f"{step.edit.outputs.record} is damaged. Remove it to edit again.")
    return Result(
        job, "done", step, "", scores | {"views": len(scores["views"]), "cameras": None}, seconds, run["notes"]
    )
