"""The PLY container. plyfile parses and writes the header; the rows go through NumPy, once the counts are checked."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from gs_syncnoise.formats.splats.packing import check_count
from gs_syncnoise.scene.splats import Splats

_LONGEST_HEADER = 1 << 20
BLOCK_BYTES = 1 << 21
_MODE = re.compile(r"(?i)(?:postshot\.anti_aliasing\s*=|SplatRenderMode:|antialiased)\s*(\w+)")


@dataclass(frozen=True)
class Element:
    count: int
    row: np.dtype
    start: int
    """In bytes from the start of a binary file, or in lines from the end of a text file's header."""


@dataclass(frozen=True)
class Header:
    file: Path
    size: int
    text: bool
    elements: dict[str, Element]
    """Up to the first that holds lists, such as a mesh's faces."""
    comments: tuple[str, ...]
    """Other than those that tell how to draw it."""
    antialiased: bool

    def check_whole(self) -> None:
        last = list(self.elements.values())[-1]
        if self.text:
            with self.file.open("rb") as file:
                file.seek(self.size)
                lines = 1 + sum(block.count(b"\n") for block in iter(lambda: file.read(BLOCK_BYTES), b""))
            if lines < last.start + last.count:
                raise ValueError(f"it has {lines - 1:,} rows of {last.start + last.count:,}")
        elif (size := self.file.stat().st_size) < (needed := last.start + last.count * last.row.itemsize):
            raise ValueError(f"it has {size:,} bytes of {needed:,}")

    def rows(self, name: str, first: int = 0, end: int | None = None) -> np.ndarray:
        """Of a binary file."""
        element = self.elements[name]
        count = (element.count if end is None else end) - first
        return np.fromfile(self.file, element.row, count, offset=element.start + first * element.row.itemsize)

    def lines(self, name: str) -> Iterator[np.ndarray]:
        """The rows of a text file, some at a time."""
        element, step = self.elements[name], 10_000
        with self.file.open("rb") as file:
            file.seek(self.size)
            lines = islice(filter(bytes.strip, file), element.start, None)
            for first in range(0, element.count, step):
                if len(block := list(islice(lines, step))[: element.count - first]) < min(step, element.count - first):
                    raise ValueError(f"it has {first + len(block):,} rows of {element.count:,}")
                yield np.loadtxt(block, element.row, ndmin=1)


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER)
    if not (end := re.search(rb"(?m)^end_header[ \t]*\r?\n", start)):
        raise ValueError("its header has no end")
    lines = [line.strip().decode(errors="replace") for line in start[: end.end()].splitlines()]
    comments = [line[8:].strip() for line in lines if line.split()[:1] == ["comment"]]
    modes = [found[1].lower() for found in map(_MODE.fullmatch, comments) if found]
    counts = [int(line.split()[-1]) for line in lines if line.startswith("element")]
    # With no rows to read, plyfile allocates nothing.
    bare = (
        re.sub(r"^(element\s+\S+).*", r"\1 0", line)
        for line in lines
        if line and not line.startswith(("comment", "obj_info"))
    )
    parsed = PlyData.read(io.BytesIO("\n".join([*bare, ""]).encode("ascii", "replace")))
    elements, at = {}, 0 if parsed.text else end.end()
    for element, count in zip(parsed.elements, counts, strict=True):
        if (row := element.dtype(parsed.byte_order)).hasobject:
            break
        if count < 0:
            raise ValueError(f"it claims {count} rows of {element.name}")
        elements[element.name] = Element(count, row, at)
        at += count * (1 if parsed.text else row.itemsize)
    check_count(elements["vertex"].count, path)
    others = tuple(comment for comment in comments if not _MODE.fullmatch(comment))
    return Header(path, end.end(), parsed.text, elements, others, bool(modes) and modes[-1] in ("1", "true", "mip"))


def header_bytes(splats: Splats, elements: Sequence[tuple[str, int, np.dtype]], comments_first: bool) -> bytes:
    """Of a binary file. INRIA's viewer needs the count on the third line, so a plain PLY's comments follow that."""
    described = [PlyElement.describe(np.broadcast_to(np.zeros(1, row), count), name) for name, count, row in elements]
    lines = PlyData(described, byte_order="<").header.splitlines()
    comments = (*splats.comments, *(["SplatRenderMode: mip"] if splats.antialiased else []))
    at = 2 if comments_first else 3
    lines[at:at] = [f"comment {' '.join(comment.split())}" for comment in comments]
    return "\n".join([*lines, ""]).encode("ascii", "backslashreplace")
