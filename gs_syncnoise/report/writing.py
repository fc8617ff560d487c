"""The scene, the record and the page of a run."""

import base64
import io
import json
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from torch import Tensor

from gs_syncnoise.formats.cameras import RUN_FORMAT, RUN_VERSION, camera_records
from gs_syncnoise.formats.ply import save
from gs_syncnoise.pipeline.result import Edit
from gs_syncnoise.report.outputs import Outputs
from gs_syncnoise.support.files import staged
from gs_syncnoise.support.pictures import to_image

_LIBRARIES = ("gs-syncnoise", "torch", "diffusers", "transformers", "gsplat", "numba")


def write_run(edit: Edit, source: Path, outputs: Outputs) -> None:
    """All of the files, or none."""
    record = run_record(edit, source)
    template = Environment(loader=PackageLoader("gs_syncnoise.report", "."), autoescape=True).get_template("page.html")
    page = template.render(edit=edit, run=record, picture=_data_url, settings=json.dumps(record["settings"], indent=2))
    with staged(outputs.page.parent, outputs.overwrite) as scratch:
        if outputs.scene:
            save(edit.splats, scratch / outputs.scene.name)
        (scratch / outputs.record.name).write_text(json.dumps(record, indent=1) + "\n", "utf-8")
        (scratch / outputs.page.name).write_text(page, "utf-8", errors="replace")


def run_record(edit: Edit, source: Path) -> dict[str, Any]:
    """Reports get passed around, so only the last part of a path goes in."""
    settings = asdict(edit.settings)
    if (model := Path(settings["model"])).is_absolute():
        settings["model"] = model.name
    return {
        "format": RUN_FORMAT,
        "version": RUN_VERSION,
        "input": source.name,
        "prompt": edit.prompt,
        "splats": {"before": len(edit.blend.original), "after": len(edit.splats)},
        **edit.facts,
        "settings": settings,
        "versions": {name: metadata.version(name) for name in _LIBRARIES},
        "cameras": camera_records(edit.cameras),
    }


def _data_url(picture: Tensor) -> str:
    file = io.BytesIO()
    to_image(picture).save(file, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
