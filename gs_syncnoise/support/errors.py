"""Failures that are explained to the user instead of shown as a traceback."""

import traceback


class InputError(ValueError):
    """Bad input. The message names the file or setting, the cause and the cure. Commands exit with 2."""


class SceneError(InputError):
    """Bad input found in splats or cameras already loaded, so the caller has to name their files."""


class RunError(RuntimeError):
    """Good input that could not be carried through. Commands exit with 1."""


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, short enough to quote."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def explained(error: BaseException) -> str | None:
    """What to tell the user of a failure, or None if it is a fault in the program."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":  # Spares importing torch.
        return "Out of memory. Close other programs, or lower --size, --views or --max-splats."
    return str(error) if isinstance(error, InputError | RunError | OSError) else None


def reported(error: Exception) -> str:
    """The same, where the program carries on. A fault's traceback goes to standard error."""
    if message := explained(error):
        return message
    traceback.print_exception(error)
    return f"{type(error).__name__}: {first_line(error)}."
