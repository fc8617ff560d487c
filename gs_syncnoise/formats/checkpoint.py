"""A training run's checkpoint: a safetensors file, whose metadata says what it belongs to."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from gs_syncnoise.support.errors import InputError, RunError, first_line
from gs_syncnoise.support.files import staged

FORMAT, VERSION = "gs-syncnoise checkpoint", 1


def write_checkpoint(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    metadata = {"format": FORMAT, "version": str(VERSION), "facts": json.dumps(facts)}
    try:
        with staged(path.parent, overwrite=True) as scratch:
            save_file({name: values.contiguous() for name, values in tensors.items()}, scratch / path.name, metadata)
    except SafetensorError as error:
        raise RunError(f"{path} could not be written: {first_line(error)}.") from error


def read_checkpoint(path: Path, device: torch.device) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError("another program wrote it")
            if int(metadata["version"]) > VERSION:
                raise ValueError("a newer gs-syncnoise wrote it, so upgrade")
            names = file.keys()
            return {name: file.get_tensor(name).to(device, copy=True) for name in names}, json.loads(metadata["facts"])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is not a checkpoint that can be used: {first_line(error)}. Remove it, or give --out another name."
        ) from error
