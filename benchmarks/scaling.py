"""How each command's time and memory grow at ten times the splats, and at ten times the views.

    python -m benchmarks.scaling --data FOLDER

docs/speed.md holds the results.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from benchmarks.speed import PROMPT, finer
from gs_syncnoise import load, save

_MEASURED = """import sys, torch
from gs_syncnoise.__main__ import main
from gs_syncnoise.support.devices import peak_memory
assert main() == 0
print(peak_memory(torch.device("cpu"))["cpu"])"""


def main(data: Path, scene: str = "fern", size: int = 128, model: str = "pocket") -> None:
    """The edit is `default` with few steps, so that the editor's own cost hides nothing."""
    brief = "--together.steps 2 --anchors.steps 3 --anchors.count 4 --rounds.steps 5 --rounds.fit-steps 40"
    with tempfile.TemporaryDirectory() as scratch:
        small, large, out = data / f"scenes/{scene}.ply", Path(scratch, "large.ply"), Path(scratch, "out")
        splats = load(small)
        save(finer(splats, 10 * len(splats)), large)

        def run(*arguments):
            start = time.perf_counter()
            command = [sys.executable, "-c", _MEASURED, *map(str, arguments), "--overwrite", "--quiet"]
            peak = int(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])
            took = time.perf_counter() - start
            if arguments[0] == "edit":
                stages = json.loads(Path(f"{out}.json").read_bytes())["seconds"]
                print("Stages:", {stage: round(spent, 1) for stage, spent in stages.items()}, file=sys.stderr)
            return f"{took:.0f} s, {peak / 1e9:.1f} GB"

        def edit(file, views):
            flags = ("--prompt", PROMPT, "--model", model, "--size", size, "--views", views, *brief.split())
            return run("edit", "--ply", file, "--out", f"{out}.ply", *flags)

        def render(file, views):
            return run("render", "--ply", file, "--out", f"{out}.mp4", "--size", 2 * size, "--views", 2 * views)

        def train(count):
            flags = ("--size", size, "--steps", 300, "--max-splats", count, "--no-lpips")
            return run("train", "--data", data / "captures" / scene, "--out", f"{out}.ply", *flags)

        print("| Command | Small | Ten times the splats | Ten times the views |\n|---|---|---|---|")
        for command in (edit, render):
            print(
                f"| `{command.__name__}` | {command(small, 8)} | {command(large, 8)} | {command(small, 80)} |",
                flush=True,
            )
        print(f"| `train` | {train(10_000)} | {train(100_000)} | |")
        print(f"| `convert` | {run('convert', small, f'{out}.spz')} | {run('convert', large, f'{out}.spz')} | |")


if __name__ == "__main__":
    tyro.cli(main)
