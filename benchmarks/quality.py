"""How much of an edit survives into the saved file, seen from cameras that the edit did not use.

    python -m benchmarks.quality --data FOLDER

docs/quality.md explains the measures and holds the results.
"""

import functools
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Literal

import torch
import tyro

from gs_syncnoise import edit_scene, load, load_cameras, load_editor, load_settings, save
from gs_syncnoise.diffusion.denoise import Denoiser
from gs_syncnoise.metrics.consistency import disagreement
from gs_syncnoise.metrics.detail import pattern_kept
from gs_syncnoise.raster.render import render
from gs_syncnoise.raster.surface import surface_depth
from gs_syncnoise.support.pictures import to_image
from gs_syncnoise.support.seeds import Seeds
from gs_syncnoise.views.matches import Surfaces

PROMPTS = {"camouflage": "paint it in camouflage", "tiger": "give it tiger stripes", "lava": "make it lava"}
_ONE_PASS = {
    "together": {"steps": 20, "leads": 0},
    "shape": {"margin": 0},
    "anchors": {"mode": "off"},
    "fit": {"favour_clear": 0, "split": 0},
    "rounds": {"count": 0},
}
RECIPES = {
    "apart": ("default", _ONE_PASS | {"align": {"noise": "off", "features": "off"}}),
    "aligned": ("default", _ONE_PASS),
    "preview": ("preview", {}),
    "default": ("default", {}),
    "paper": ("paper", {}),
}


@torch.no_grad()
def main(
    data: Path,
    scenes: tuple[str, ...] = ("bear", "garden"),
    recipes: tuple[Literal["apart", "aligned", "preview", "default", "paper"], ...] = tuple(RECIPES),
    prompts: tuple[Literal["camouflage", "tiger", "lava"], ...] = tuple(PROMPTS),
    seeds: tuple[int, ...] = (0, 1),
    model: str = "pocket",
    pictures: Path | None = None,
) -> None:
    """Print a row for each run, and their mean for each scene and recipe. `pictures` is a folder for the renders."""
    editor = load_editor(model)
    print("| Scene | Recipe | Prompt | Seed | Pattern kept | Grain | Disagreement | Forwards | Seconds |")
    print("|---" * 9 + "|")
    for name in scenes:
        splats, cameras = load(data / f"scenes/{name}.ply").to(editor.device), load_cameras(data / "captures" / name)
        held_out = [(2 * index + 1) * len(cameras) // 16 for index in range(8)]
        offered = cameras[[index for index in range(len(cameras)) if index not in held_out]]
        unseen = cameras[held_out].uniform(editor.size, editor.stride)
        original = render(splats, unseen).over(0)

        @functools.cache
        def edited_in_2d(prompt, seed, original=original):
            denoiser, condition = Denoiser(editor, PROMPTS[prompt], 7.5, 1.5), editor.encode(original)
            noise = Seeds(f"{seed} in 2D").normal_like(condition)
            return editor.decode(denoiser.denoise(condition, noise, denoiser.timesteps(20)))

        for recipe in recipes:
            rows = []
            for seed in seeds:
                for prompt in prompts:
                    preset, values = RECIPES[recipe]
                    settings, start = load_settings(preset, seed=seed, **values), time.perf_counter()
                    edit = edit_scene(splats, PROMPTS[prompt], settings, cameras=offered, editor=editor)
                    seconds = time.perf_counter() - start
                    with tempfile.TemporaryDirectory() as folder:
                        save(edit.splats, Path(folder, "edited.ply"))
                        drawn = render(load(Path(folder, "edited.ply")).to(editor.device), unseen).over(0)
                    surfaces = Surfaces(surface_depth(splats, edit.cameras), edit.cameras, settings.matches)
                    apart = disagreement(edit.edited.to(editor.device), surfaces)
                    kept = pattern_kept(drawn, edited_in_2d(prompt, seed), original)
                    rows.append((*kept, apart, edit.facts["unet_forwards"], seconds))
                    _print_row((name, recipe, prompt, seed), rows[-1])
                    if pictures:
                        pictures.mkdir(parents=True, exist_ok=True)
                        to_image(torch.cat(list(drawn), 2)).save(pictures / f"{name}-{recipe}-{prompt}-{seed}.png")
            _print_row((name, recipe, "**mean**", ""), [mean(column) for column in zip(*rows, strict=True)])


def _print_row(labels, figures) -> None:
    cells = [*map(str, labels), *map(format, figures, (".3f", ".2f", ".1f", ".0f", ".0f"))]
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
