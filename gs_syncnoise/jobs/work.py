"""What a worker does with a step."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from gs_syncnoise import keep_models, load_editor, score_edit
from gs_syncnoise.jobs.digests import STATE
from gs_syncnoise.jobs.steps import Editing, Scoring, Step, Training
from gs_syncnoise.pipeline.on_files import edit_file, train_file
from gs_syncnoise.report.media import before_and_after, jpeg
from gs_syncnoise.report.scores import write_scores
from gs_syncnoise.support.devices import choose_device
from gs_syncnoise.support.errors import InputError, explained, reported
from gs_syncnoise.support.files import staged
from gs_syncnoise.support.progress import Progress

_one_at_a_time = threading.Lock()
"""The workers of another's cluster may have several threads, but each has one GPU."""
_spoilt = threading.Event()


@dataclass(frozen=True)
class Outcome:
    failure: str | None = None
    warnings: list[str] = field(default_factory=list)


class _Collecting(Progress):
    """Warnings go back with the outcome, so that they are shown with the name of their job."""

    def _show_warning(self, text: str) -> None:
        pass


def check(out: Path, editors: list[str], device: str | None) -> Outcome:
    """What would fail every job is found before the first."""

    def work(_: Progress) -> None:
        if not (out / STATE).is_file():
            raise InputError(f"The workers cannot see {out}. They need the data and the results at the same paths.")
        choose_device(device)
        for editor in editors:
            load_editor(editor, device)

    return _attempt(work, quiet=True)


def run(step: Step, device: str | None, quiet: bool) -> Outcome:
    def work(progress: Progress) -> None:
        if step.is_done():  # Its first worker died just after the end.
            return
        if isinstance(step, Training):
            assert step.job.train
            train_file(step.job.source, step.job.train, step.outputs, device, progress)
        elif isinstance(step, Editing):
            _edit(step, device, progress)
        elif isinstance(step, Scoring):
            _score(step, device, progress)

    return _attempt(work, quiet)


def _attempt(work: Callable[[Progress], None], quiet: bool) -> Outcome:
    with _one_at_a_time:
        if _spoilt.is_set():
            os._exit(1)  # The step is then given to a fresh worker.
        keep_models()
        progress = _Collecting(quiet)
        try:
            if torch.cuda.is_initialized():
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
            work(progress)
        except Exception as error:
            # After a fault on the GPU, every later call in the process fails.
            if not explained(error) and torch.cuda.is_initialized():
                _spoilt.set()
            return Outcome(reported(error), progress.warnings)
        return Outcome(None, progress.warnings)


def _edit(step: Editing, device: str | None, progress: Progress) -> None:
    for stale in step.target.parent.glob(f"{step.target.stem}.*.scores.*"):
        stale.unlink()
    edit_file(
        step.scene,
        step.job.prompt,
        step.job.settings,
        step.outputs,
        cameras=step.job.cameras,
        trust_cameras=step.job.trust_cameras,
        selection_out=step.selection,
        overwrite=True,
        device=device,
        progress=progress,
    )


def _score(step: Scoring, device: str | None, progress: Progress) -> None:
    job, edit = step.job, step.edit
    scores = score_edit(
        edit.scene,
        edit.target,
        job.scoring,
        cameras=job.cameras,
        trust_cameras=job.trust_cameras,
        selection=edit.selection,
        device=device,
        progress=progress,
    )
    with staged(step.target.parent, overwrite=True) as scratch:
        (scratch / step.picture.name).write_bytes(jpeg(before_and_after(scores.before, scores.after)))
        write_scores(scores, edit.scene, edit.target, scratch / step.target.name)
