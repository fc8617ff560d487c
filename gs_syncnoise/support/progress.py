"""Progress bars and notes on standard error, and the time that each stage took."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from rich import progress as bars
from rich.console import Console

Tick = Callable[[], None]


def no_tick() -> None:
    """Stands in where nobody watches."""


class Progress:
    """Shows a run as it goes, and keeps its notes and stage times for the report."""

    def __init__(self, quiet: bool = True) -> None:
        self.seconds: dict[str, float] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.quiet = quiet
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.show(text)

    def show(self, text: str) -> None:
        """A passing message, which the report does not keep. Use it for one that names a path."""
        if not self.quiet:
            self._console.print(text)

    def warn(self, text: str) -> None:
        """A note that bears on the result, so that even a quiet run shows it."""
        self.notes.append(text)
        self.warnings.append(text)
        self._show_warning(text)

    def _show_warning(self, text: str) -> None:
        self._console.print(f"warning: {text}", style="yellow")

    @contextmanager
    def stage(self, name: str, total: int = 1, done: int = 0) -> Iterator[Tick]:
        """Times the block. Call the yielded function after each of its `total` steps."""
        columns = (
            bars.TextColumn("{task.description:<24}"),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        )
        start = time.perf_counter()
        with bars.Progress(*columns, console=self._console, disable=self.quiet) as display:
            task = display.add_task(name, total=total, completed=done)
            yield lambda: display.advance(task)
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            display.update(task, completed=total)
            display.advance(task, 0)
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
