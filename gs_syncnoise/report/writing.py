"""The scene, the record and the page of a run."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from gs_syncnoise.formats.cameras import RUN_FORMAT, RUN_VERSION, camera_records
from gs_syncnoise.formats.splats.files import as_stored, write
from gs_syncnoise.pipeline.result import Edit, Trained
from gs_syncnoise.report.media import highlighted, jpeg, shaded_depth
from gs_syncnoise.report.outputs import Outputs
from gs_syncnoise.report.records import data_url, last_part, model_name, page, versions
from gs_syncnoise.scene.cameras import Cameras
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.files import staged
from gs_syncnoise.support.progress import Progress


def write_run(edit: Edit, source: Path, outputs: Outputs, progress: Progress) -> None:
    settings = asdict(edit.settings)
    settings["model"] = model_name(settings["model"])
    settings |= {name: settings[name].name for name in ("masks", "selection") if settings[name]}
    counts = {"before": len(edit.blend.original), "after": len(edit.splats)}
    facts = {"prompt": edit.prompt, "splats": counts, **edit.facts, "settings": settings}
    _write(
        edit.splats, _record("edit", source, facts, edit.cameras), outputs, progress, edit=edit, highlighted=highlighted
    )


def write_training(trained: Trained, source: Path, outputs: Outputs, progress: Progress) -> None:
    facts = {"splats": {"after": len(trained.splats)}, **trained.facts, "settings": asdict(trained.settings)}
    record = _record("train", source, facts, trained.cameras)
    _write(trained.splats, record, outputs, progress, samples=trained.samples, shaded_depth=shaded_depth)


def _record(command: str, source: Path, facts: dict[str, Any], cameras: Cameras) -> dict[str, Any]:
    return {
        "format": RUN_FORMAT,
        "version": RUN_VERSION,
        "command": command,
        "input": last_part(source),
        **facts,
        "versions": versions("torch", "diffusers", "transformers", "gsplat", "numba"),
        "cameras": camera_records(cameras),
    }


def _write(splats: Splats, record: dict[str, Any], outputs: Outputs, progress: Progress, **shown: Any) -> None:
    """All of the files, or none."""
    splats = as_stored(splats, outputs.scene, progress) if outputs.scene else splats
    settings = json.dumps(record["settings"], indent=2)
    html = page(f"{record['command']}.html", run=record, picture=_data_url, settings=settings, **shown)
    with staged(outputs.page.parent, outputs.overwrite) as scratch:
        if outputs.scene:
            write(splats, scratch / outputs.scene.name)
        (scratch / outputs.record.name).write_text(json.dumps(record, indent=1) + "\n", "utf-8")
        (scratch / outputs.page.name).write_text(html, "utf-8", errors="replace")


def _data_url(picture: Tensor) -> str:
    return data_url(jpeg(picture))
