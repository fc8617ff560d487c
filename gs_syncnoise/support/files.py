"""Outputs that appear whole or not at all, and never by accident over an existing file."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gs_syncnoise.support.errors import InputError


def check_outputs(paths: Iterable[Path], overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, outputs that are inputs, are taken or could not be written. Creates nothing."""
    inputs = list(inputs)
    for path in paths:
        try:
            if path.is_dir():
                raise InputError(f"{path} is a folder. Give the name of a file to write.")
            if path.exists() and any(given and given.exists() and path.samefile(given) for given in inputs):
                raise InputError(f"{path} is an input, and would be replaced. Give the output another name.")
            if path.exists() and not overwrite:
                raise InputError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")
            nearest = next(folder for folder in path.absolute().parents if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}. Choose another place.") from error


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` together, once the block has written them all."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        check_outputs([folder / file.name for file in written], overwrite)
        for file in written:
            file.replace(folder / file.name)
