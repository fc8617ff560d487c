"""The `edit` commands that repeat what was done in the viewer."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, get_args

import numpy as np

from gs_syncnoise.pipeline.presets import Preset, load_settings
from gs_syncnoise.pipeline.settings import EditSettings
from gs_syncnoise.report.outputs import home_and_stem
from gs_syncnoise.support.settings import changes
from gs_syncnoise.viewer.session import Layer


def edit_commands(scene: Path, layers: Sequence[Layer], flags: Sequence[str]) -> list[list[str]]:
    """One for each edit. Each but the last writes the next one's input, under a name that is free. All get `flags`."""
    folder, stem = home_and_stem(scene)
    steps = (folder / f"{stem}-step{number}.ply" for number in count(1))
    free = (
        file
        for file in steps
        if not any(file.with_suffix(end).exists() for end in (".ply", ".json", ".html", ".selection"))
    )
    commands = []
    for layer, following in zip(layers, [*layers[1:], None], strict=False):
        settings = layer.settings
        if layer.choice.is_inherited:
            settings = replace(settings, selection=scene.with_suffix(".selection"))
        words = [
            "gs-syncnoise",
            "edit",
            *flag("ply", scene),
            *flag("prompt", layer.prompt),
            *_stating(settings),
            *flags,
        ]
        if following:
            words += flag("out", scene := next(free))
            if following.choice.is_inherited:
                words += flag("save_selection", scene.with_suffix(".selection"))
        commands.append(words)
    return commands


def as_typed(words: Sequence[str]) -> str:
    """For a POSIX shell, or on Windows for PowerShell, which also takes curly quotes for quotes."""
    if os.name != "nt":
        return shlex.join(words)
    quoted = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) for word in words)
    return " ".join(word if re.fullmatch(r"[\w./\\:=-]+", word) else f"'{word}'" for word in quoted)


def flag(name: str, value: Any) -> list[str]:
    table, dot, last = name.replace("_", "-").rpartition(".")
    if isinstance(value, bool):
        return [f"--{table}{dot}{'' if value else 'no-'}{last}"]
    words = list(_words(value))
    if isinstance(value, str | Path) and words[0].startswith("-"):
        return [f"--{table}{dot}{last}={words[0]}"]
    return [f"--{table}{dot}{last}", *words]


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, tuple):
        for part in value:
            yield from _words(part)
    else:
        yield np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)


def _stating(settings: EditSettings) -> list[str]:
    """The fewest flags that give these settings."""
    preset, values = min(
        ((preset, changes(settings, load_settings(preset))) for preset in get_args(Preset)),
        key=lambda pair: len(pair[1]),
    )
    values = ({} if preset == "default" else {"preset": preset}) | values
    return [word for name, value in values.items() for word in flag(name, value)]
