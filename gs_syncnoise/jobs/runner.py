"""Running a batch: each job's next step goes to a free worker, until none has one."""

import shutil
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from gs_syncnoise.jobs import work
from gs_syncnoise.jobs.digests import STATE
from gs_syncnoise.jobs.plan import Batch, Job
from gs_syncnoise.jobs.pools import Pool, count_workers, open_pool
from gs_syncnoise.jobs.results import Result, result_of
from gs_syncnoise.jobs.steps import Scoring, Step, Steps
from gs_syncnoise.jobs.tables import FILES, write_results
from gs_syncnoise.support.errors import InputError, RunError, first_line
from gs_syncnoise.support.files import check_outputs
from gs_syncnoise.support.progress import Progress

_ATTEMPTS = 3
_PATIENCE = 5.0
"""Seconds between looks for workers that have joined."""


def survey(batch: Batch) -> list[Result]:
    """Where each job stands. Writes nothing."""
    steps = Steps(batch.out)
    return [result_of(job, steps, {}) for job in batch.jobs]


def run_batch(
    batch: Batch, *, workers: int | None, address: str | None, device: str | None, overwrite: bool, progress: Progress
) -> list[Result]:
    """Do what is not yet done. The tables are written even if the run is interrupted."""
    count = count_workers(workers, address, device)
    check_outputs([batch.out / name for name in FILES], overwrite or (batch.out / STATE).is_file())
    with _owning(batch.out):
        steps, failures = Steps(batch.out), dict[Path, str]()
        with progress.stage("Checking inputs", len(batch.jobs)) as tick:
            results = []
            for job in batch.jobs:
                results.append(result_of(job, steps, failures))
                tick()
        steps.digests.save()
        left = [result.step for result in results if result.step and not result.step.is_done()]
        done = sum(result.status == "done" for result in results)
        progress.show(f"{len(batch.jobs)} jobs: {done} done before, and {len(left)} to work on.")
        if not left:
            write_results(batch, results)
            return results

        count = min(count, len(left))
        with closing(open_pool(count, address, device)) as pool:
            editors = sorted({step.job.settings.model for step in left if not isinstance(step, Scoring)})
            progress.show("Waiting for a worker to load the editor." if editors else "Waiting for a worker.")
            _check_workers(pool, batch.out, editors, device)
            try:
                quiet = progress.quiet or bool(address) or count > 1  # Several workers' bars would mix.
                _Dispatch(steps, pool, failures, device, quiet, progress).run([step.job for step in left])
            finally:
                results = [result_of(job, steps, failures) for job in batch.jobs]
                steps.digests.save()
                write_results(batch, results)
        return results


@contextmanager
def _owning(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".batch.lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another batch is at work in {out}. Wait for it, or give another --out.") from error
    with lock:
        for scratch in out.glob("*/.partial-*"):  # Of a worker that was killed while it wrote.
            if time.time() - scratch.stat().st_mtime > 3600:
                shutil.rmtree(scratch, ignore_errors=True)
        yield


def _check_workers(pool: Pool, out: Path, editors: list[str], device: str | None) -> None:
    for _ in range(_ATTEMPTS):
        try:
            failure = pool.submit(partial(work.check, out, editors, device)).result().failure
        except pool.deaths:
            continue
        except Exception as error:
            failure = f"The workers cannot run a job: {first_line(error)}. Give them this version of gs-syncnoise."
        if failure:
            raise InputError(failure)
        return
    raise RunError("Each worker died as it loaded the editor. The machine may be out of memory.")


class _Dispatch:
    """No more steps are sent than there are workers, so a step that kills its worker takes no other with it."""

    def __init__(
        self, steps: Steps, pool: Pool, failures: dict[Path, str], device: str | None, quiet: bool, progress: Progress
    ) -> None:
        self._steps, self._pool, self._failures, self._progress = steps, pool, failures, progress
        self._device, self._quiet = device, quiet
        self._ready: deque[Job] = deque()
        self._running: dict[Future[work.Outcome], Step] = {}
        self._waiting: dict[Path, list[Job]] = {}
        """The jobs that need each running step. Those of one scene share its training."""
        self._finished: set[Path] = set()
        self._deaths: Counter[Path] = Counter()

    def run(self, jobs: list[Job]) -> None:
        self._ready.extend(jobs)
        while self._ready or self._running:
            slots = self._pool.slots()
            while self._ready and len(self._running) < slots:
                self._advance(self._ready.popleft(), len(jobs))
            for future in wait(self._running, _PATIENCE, FIRST_COMPLETED).done:
                step = self._running.pop(future)
                self._collect(step, future)
                self._ready.extendleft(reversed(self._waiting.pop(step.target)))

    def _advance(self, job: Job, total: int) -> None:
        step = result_of(job, self._steps, self._failures).step
        if step is None or step.target in self._failures or step.target in self._finished or step.is_done():
            return
        if step.target not in self._waiting:
            ended = total - 1 - len(self._ready) - sum(map(len, self._waiting.values()))
            self._progress.show(f"[{ended}/{total}] Now {step}")
            self._running[self._pool.submit(partial(work.run, step, self._device, self._quiet))] = step
        self._waiting.setdefault(step.target, []).append(job)

    def _collect(self, step: Step, future: Future[work.Outcome]) -> None:
        try:
            outcome = future.result()
        except self._pool.deaths:
            self._deaths[step.target] += 1
            if self._deaths[step.target] < _ATTEMPTS:
                self._progress.warn(f"A worker died while {step}. Trying again.")
                return
            outcome = work.Outcome(f"Its worker died {_ATTEMPTS} times. The machine may be out of memory.")
        except Exception as error:
            outcome = work.Outcome(f"The cluster lost it: {first_line(error)}.")
        for warning in outcome.warnings:
            self._progress.warn(f"{step}: {warning}")
        if outcome.failure:
            self._failures[step.target] = outcome.failure
            self._progress.show(f"Failed {step}")
        else:
            self._finished.add(step.target)
