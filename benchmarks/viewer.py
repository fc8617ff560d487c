"""How long the viewer's own work takes as a scene grows. The browser's drawing is not in it.

    python -m benchmarks.viewer --data FOLDER

docs/speed.md holds the results.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import tyro

from benchmarks.speed import finer, seconds
from gs_syncnoise import load
from gs_syncnoise.pipeline.selecting import in_box
from gs_syncnoise.pipeline.viewpoints import place_rig
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.view import Flags
from gs_syncnoise.viewer.display import Display, Stance
from gs_syncnoise.views.probes import sketch


def box(splats, display):
    display.arrays(1, in_box(splats, (-1, -1, -1, 1, 1, 1)) > 0)


def main(data: Path, counts: tuple[int, ...] = (100_000, 1_000_000, 6_000_000)) -> None:
    bear = load(data / "scenes/bear.ply")
    stance = Stance.of(place_rig(sketch(bear), None, Progress()), None)
    print("| Splats | Thinning, once an edit | A move of the slider | A move of the box |\n|---|---|---|---|")
    for count in counts:
        splats = finer(bear, count)
        thin = partial(Display, splats, replace(splats, sh_dc=-splats.sh_dc), stance, Flags.most_shown)
        display = thin()
        times = (seconds(work, 3) for work in (thin, partial(display.arrays, 0.5, None), partial(box, splats, display)))
        print(f"| {count:,} | {' | '.join(f'{time:.2f} s' for time in times)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
