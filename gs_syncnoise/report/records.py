"""What all records and pages share. They get passed around, so only the last part of a path goes in."""

import base64
from importlib import metadata
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader


def last_part(path: Path) -> str:
    return path.name or path.resolve().name


def model_name(model: str) -> str:
    return Path(model).name if Path(model).is_absolute() else model


def versions(*libraries: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in ("gs-syncnoise", *libraries)}


def page(template: str, **values: Any) -> str:
    return (
        Environment(loader=PackageLoader("gs_syncnoise.report", "."), autoescape=True)
        .get_template(template)
        .render(values)
    )


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
