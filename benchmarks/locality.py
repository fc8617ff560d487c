"""Whether a local edit fills its object and stays inside it.

    python -m benchmarks.locality --data FOLDER

docs/selecting.md explains the measures and holds the results.
"""

from pathlib import Path

import torch
import tyro

from gs_syncnoise import edit_scene, load, load_cameras, load_editor, load_settings, sample_scene
from gs_syncnoise.raster.render import render
from gs_syncnoise.support.pictures import to_image
from tests.scenes import leak_and_redness, shown, unseen

OBJECTS = {"the rabbit": "sample", "the bear statue": "bear", "the table": "garden", "the vase": "garden"}


def main(
    data: Path, objects: tuple[str, ...] = tuple(OBJECTS), model: str = "pocket", pictures: Path | None = None
) -> None:
    """Make each object red, with no cameras given, and look from the capture's. `pictures` is a folder for renders."""
    editor = load_editor(model)
    print("| Scene | Selected | Splats | Size | PSNR outside | Red inside |\n|---|---|---|---|---|---|")
    for text in objects:
        name = OBJECTS[text]
        splats = sample_scene() if name == "sample" else load(data / f"scenes/{name}.ply")
        cameras = unseen() if name == "sample" else load_cameras(data / "captures" / name)
        edit = edit_scene(splats, "make it red", load_settings(select=text), editor=editor)
        for size in (256, 512):
            views = cameras[:: -(-len(cameras) // 8)].resized(size)
            leak, red = leak_and_redness(splats, edit.splats, shown(splats, edit.selection > 0.5, views), views)
            print(f"| {name} | {text} | {edit.facts['selected']:,} | {size} | {leak:.1f} | {red:.1%} |", flush=True)
        if pictures:
            to_image(torch.cat(list(render(edit.splats, views[:4]).rgb), 2)).save(pictures / f"{text}.png")


if __name__ == "__main__":
    tyro.cli(main)
