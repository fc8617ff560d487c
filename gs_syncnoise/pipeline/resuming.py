"""Saving a training run as it goes, and picking it up again."""

import time
from pathlib import Path
from typing import Any

import torch

from gs_syncnoise.fitting.descent import Descent
from gs_syncnoise.fitting.training import State
from gs_syncnoise.formats.tensors import read_tensors, write_tensors
from gs_syncnoise.scene.splats import Splats
from gs_syncnoise.support.errors import InputError

FORMAT, VERSION = "gs-syncnoise checkpoint", 1
INTERVAL = 5.0
"""The least seconds between checkpoints."""
_SHARE = 0.02
"""Of a run's time, about this much at most goes on them."""
_GROUPS = ("free", "slopes", "squares")


class Checkpoints:
    def __init__(self, path: Path | None, identity: dict[str, Any]) -> None:
        """`identity` holds all that the run depends on. With no path, nothing is saved."""
        self._path, self._identity = path, identity
        self._due = time.monotonic() + INTERVAL

    def resume(self, device: torch.device, overwrite: bool) -> State | None:
        if not (self._path and self._path.exists()):
            return None
        stored, facts = read_tensors(self._path, FORMAT, VERSION, "Remove it, or give --out another name.")
        if changed := [name for name, value in self._identity.items() if facts["identity"].get(name) != value]:
            if overwrite:
                return None
            was = (name if name == "capture" else f"{name} was {facts['identity'].get(name)}" for name in changed)
            raise InputError(
                f"{self._path} holds an unfinished run that differs from this one ({', '.join(was)}). Repeat that "
                "run's command to finish it, give --out another name, or pass --overwrite to start again."
            )
        tensors = {name: values.to(device) for name, values in stored.items()}
        groups: dict[str, dict[str, Any]] = {
            group: {name.partition(".")[2]: values for name, values in tensors.items() if name.startswith(f"{group}.")}
            for group in _GROUPS
        }
        free, slopes, squares = (Splats(**groups[group]) for group in _GROUPS)
        descent = Descent(tensors["origins"], tensors["units"], free, slopes, squares, tensors["steps"])
        return State(descent, facts["seeds"], facts["step"], facts["curves"])

    def keep(self, state: State, now: bool = False) -> None:
        """Save the state, if it is time to."""
        start = time.monotonic()
        if self._path is None or (start < self._due and not now):
            return
        descent = state.descent
        tensors = {"origins": descent.origins, "units": descent.units, "steps": descent.steps}
        for group in _GROUPS:
            tensors |= {f"{group}.{name}": values for name, values in getattr(descent, group).tensors().items()}
        facts = {"identity": self._identity, "seeds": state.seeds, "step": state.step, "curves": state.curves}
        write_tensors(self._path, FORMAT, VERSION, tensors, facts, overwrite=True)
        self._due = time.monotonic() + max(INTERVAL, (time.monotonic() - start) / _SHARE)
