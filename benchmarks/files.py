"""Loading and saving a large scene, beside a plain NumPy read and write of the same bytes.

    python -m benchmarks.files

docs/formats.md holds the results.
"""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
import tyro

from gs_syncnoise import load, save
from gs_syncnoise.formats.names import WRITTEN
from gs_syncnoise.support.devices import peak_memory
from tests.scenes import random_splats


def _generate(count, file):
    save(random_splats(count), file)


def _plainly(source, out):
    return np.fromfile(source, np.uint8), lambda content: content.tofile(out)


def _ours(source, out):
    return load(source), lambda splats: save(splats, out)


def _measure(way, source, out):
    """Seconds to read and to write, and the process's peak memory."""
    start = time.perf_counter()
    content, write = way(source, out)
    middle = time.perf_counter()
    write(content)
    return middle - start, time.perf_counter() - middle, peak_memory(torch.device("cpu"))["cpu"]


def _apart(*call):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(*call).result()


def main(splats: int = 6_000_000, repeats: int = 3, compact: bool = True) -> None:
    """Each run has a process of its own. The two PLY rows are the best of `repeats`, taken in turn."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.ply")
        _apart(_generate, splats, source)
        runs = {"NumPy": [], ".ply": []}
        for _ in range(repeats):
            for name, way in (("NumPy", _plainly), (".ply", _ours)):
                runs[name].append((*_apart(_measure, way, source, out := Path(scratch, "out.ply")), out.stat().st_size))
                out.unlink()
        for ending in WRITTEN if compact else ():
            if ending != ".ply":
                _, write, peak = _apart(_measure, _ours, source, out := Path(scratch, f"out{ending}"))
                read = _apart(_measure, _ours, out, Path(scratch, f"back{ending}.ply"))[0]
                runs[ending] = [(read, write, peak, out.stat().st_size)]
    print("| Format | Size, MB | Load, s | Save, s | Peak memory, MB |\n|---|---|---|---|---|")
    for name, results in runs.items():
        read, write, peak, size = min(results, key=lambda result: result[0] + result[1])
        print(f"| {name} | {size / 1e6:,.0f} | {read:.2f} | {write:.2f} | {peak / 1e6:,.0f} |")


if __name__ == "__main__":
    tyro.cli(main)
