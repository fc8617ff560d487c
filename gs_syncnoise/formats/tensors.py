"""Our own binary files, checkpoints and selections: safetensors, with a format, a version and facts as metadata."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gs_syncnoise.support.errors import InputError, RunError, first_line
from gs_syncnoise.support.files import staged


def write_tensors(
    path: Path, kind: str, version: int, tensors: dict[str, Tensor], facts: dict[str, Any], overwrite: bool
) -> None:
    metadata = {"format": kind, "version": str(version), "facts": json.dumps(facts)}
    try:
        with staged(path.parent, overwrite) as scratch:
            save_file({name: values.contiguous() for name, values in tensors.items()}, scratch / path.name, metadata)
    except SafetensorError as error:
        raise RunError(f"{path} could not be written: {first_line(error)}.") from error


def read_tensors(path: Path, kind: str, version: int, cure: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != kind:
                raise ValueError("it is of another format")
            if int(metadata["version"]) > version:
                raise ValueError("a newer gs-syncnoise wrote it, so upgrade")
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, json.loads(metadata["facts"])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a {kind}: {first_line(error)}. {cure}") from error
