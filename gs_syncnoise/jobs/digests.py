"""What the inputs hold, as hashes. They are stored, so that a rerun reads only the files that were touched."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from gs_syncnoise.support.errors import InputError
from gs_syncnoise.support.files import staged

FORMAT, VERSION = "gs-syncnoise batch", 1
STATE = "batch-state.json"
_BYSTANDERS = (".csv", ".db", ".html", ".ini", ".log", ".md", ".toml")
"""Files that may lie in an input's folder, and are never read."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Digests:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._files: dict[str, list[Any]] = {}
        self._folders: dict[Path, str] = {}
        with suppress(FileNotFoundError, KeyError, TypeError, json.JSONDecodeError, UnicodeError):  # It is a cache.
            state = json.loads((out / STATE).read_bytes())
            if state["version"] > VERSION:
                raise InputError(f"A newer gs-syncnoise wrote {out / STATE}. Upgrade, or give another --out.")
            self._files = state["files"]

    def of(self, path: Path) -> str:
        """Of a file, or of all the files in a folder but hidden ones and the batch's own. Moving it changes nothing."""
        if not path.is_dir():
            return self._of_file(path)
        if path not in self._folders:
            self._folders[path] = digest(self._listing(path, (self._out.resolve(),)))
        return self._folders[path]

    def _listing(self, folder: Path, skipped: tuple[Path, ...]) -> dict[str, Any]:
        """Links are followed, as the photos of a capture often lie behind one."""
        skipped += (folder.resolve(),)
        return {
            entry.name: self._listing(entry, skipped) if entry.is_dir() else self._of_file(entry)
            for entry in folder.iterdir()
            if entry.name[0] not in ".@" and entry.suffix.lower() not in _BYSTANDERS
            if entry.is_file() or (entry.is_dir() and entry.resolve() not in skipped)
        }

    def _of_file(self, file: Path) -> str:
        status, key = file.stat(), digest(str(file))[:16]
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if self._files.get(key, [])[:-1] != stamp:
            with file.open("rb") as opened:
                self._files[key] = [*stamp, hashlib.file_digest(opened, "sha256").hexdigest()]
        return self._files[key][-1]

    def save(self) -> None:
        with staged(self._out, overwrite=True) as scratch:
            (scratch / STATE).write_text(json.dumps({"format": FORMAT, "version": VERSION, "files": self._files}))
