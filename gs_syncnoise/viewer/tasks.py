"""Work that runs behind the page, one piece at a time, with progress and a way to cancel."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

from pydantic import ValidationError

from gs_syncnoise.support.errors import SceneError, reported
from gs_syncnoise.support.progress import Progress, Tick
from gs_syncnoise.support.settings import explain

Task = Callable[[Progress], str | None]
"""It gives what to say once it is done."""


class Watcher(Protocol):
    def began(self) -> None: ...

    def advanced(self, stage: str, share: float) -> None: ...

    def ended(self, message: str, warnings: list[str], failed: bool) -> None: ...


class _Cancelled(BaseException):
    """Not an Exception, so that nothing on the way takes it for a failure of its own."""


class _Watched(Progress):
    def __init__(self, watcher: Watcher, cancelled: threading.Event) -> None:
        super().__init__()
        self._watcher, self._cancelled = watcher, cancelled

    @contextmanager
    def stage(self, name: str, total: int = 1, done: int = 0) -> Iterator[Tick]:
        def advance(steps: int = 1) -> None:
            nonlocal done
            if self._cancelled.is_set():
                raise _Cancelled
            done += steps
            self._watcher.advanced(name, min(done / max(total, 1), 1))

        with super().stage(name, total, done):
            advance(0)
            yield advance


class Tasks:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._thread = watcher, ThreadPoolExecutor(1)
        self._pending: list[threading.Event] = []

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    def add(self, task: Task) -> None:
        self._pending.append(cancelled := threading.Event())
        self._thread.submit(self._run, task, cancelled)

    def cancel(self) -> None:
        for cancelled in list(self._pending):
            cancelled.set()

    def close(self) -> None:
        self.cancel()
        self._thread.shutdown()

    def _run(self, task: Task, cancelled: threading.Event) -> None:
        progress, failed = _Watched(self._watcher, cancelled), True
        try:
            self._watcher.began()
            if cancelled.is_set():
                raise _Cancelled
            message, failed = task(progress) or "", False
        except _Cancelled:
            message, failed = "Cancelled.", False
        except ValidationError as error:
            message = explain(error)
        except SceneError as error:  # These are written to follow a file's name.
            message = str(error)[0].upper() + str(error)[1:]
        except Exception as error:
            message = reported(error)
        self._pending.remove(cancelled)
        self._watcher.ended(message, progress.warnings, failed)
