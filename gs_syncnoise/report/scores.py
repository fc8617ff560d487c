"""An edit's scores as a table and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gs_syncnoise.formats.cameras import camera_records
from gs_syncnoise.metrics.measures import MEASURES
from gs_syncnoise.pipeline.result import Scores
from gs_syncnoise.report.records import last_part, model_name, versions

FORMAT, VERSION = "gs-syncnoise scores", 1


def score_table(scores: Scores) -> str:
    """Plain text, which any terminal can show."""
    width, lines = max(len(measure.title) for measure in MEASURES.values()), []
    for name, measure in MEASURES.items():
        remark = scores.missing.get(name) or (measure.better and f"{measure.better} is better")
        lines.append(f"{measure.title:<{width}}  {measure.text(scores.values[name]):>8}  {remark}".rstrip())
    return "\n".join(lines)


def write_scores(scores: Scores, original: Path, edited: Path, file: Path) -> None:
    settings: dict[str, Any] = asdict(scores.settings)
    record = {
        "format": FORMAT,
        "version": VERSION,
        "original": last_part(original),
        "edited": last_part(edited),
        "scores": scores.values,
        "missing": scores.missing,
        **scores.facts,
        "settings": settings | {name: model_name(settings[name]) for name in ("clip_model", "iqa_model")},
        "models": {role: model_name(model) for role, model in scores.facts["models"].items()},
        "versions": versions("torch", "open_clip_torch", "gsplat", "numba"),
        "cameras": scores.cameras and camera_records(scores.cameras),
    }
    file.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
