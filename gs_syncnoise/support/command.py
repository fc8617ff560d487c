"""What every command does around its work: parse the flags, and turn failures into a message and an exit code."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import tyro
from pydantic import ValidationError

from gs_syncnoise.support.errors import InputError, explained
from gs_syncnoise.support.settings import explain

Flags = TypeVar("Flags")


def parse(kind: type[Flags], name: str, argv: Sequence[str], default: Flags | None = None) -> Flags:
    defaults = tyro.MISSING_NONPROP if default is None else default
    try:
        return tyro.cli(kind, args=argv, prog=f"gs-syncnoise {name}", default=defaults)
    except ValidationError as error:
        raise InputError(explain(error)) from error


def run(work: Callable[[Sequence[str]], object], argv: Sequence[str] | None) -> int:
    """Print what the work returns as the last line of standard output."""
    # On Linux, PyTorch then takes large tensors in huge pages, and spends far less time on page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        print(work(sys.argv[1:] if argv is None else argv))
    except Exception as error:
        if (message := explained(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    return 0
