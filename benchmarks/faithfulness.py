"""Whether an edit keeps the scan's detail, and whether it is complete on a bare file in any frame.

    python -m benchmarks.faithfulness --data FOLDER

docs/quality.md explains the measures and holds the results.
"""

from pathlib import Path

import torch
import tyro

from gs_syncnoise import edit_scene, load, load_cameras, load_editor, render_views
from gs_syncnoise.metrics.detail import luminance_ssim
from tests.scenes import Move, capture_up, degrees_between, red_share, room, room_views


def main(
    data: Path,
    grey: tuple[str, ...] = ("bear", "garden"),
    red: tuple[str, ...] = ("bear", "garden", "fern", "room"),
    model: str = "pocket",
) -> None:
    """Edit the `grey` scenes to black and white, and the `red` ones to red, all with no cameras given."""
    editor = load_editor(model)

    def scene(name):
        if name == "room":
            return room(), room_views(256), torch.eye(3)[2]
        cameras = load_cameras(data / "captures" / name)
        return load(data / f"scenes/{name}.ply"), cameras[:: len(cameras) // 12], capture_up(cameras)

    print("| Scene | Size | Luminance SSIM | Grey pixels |\n|---|---|---|---|")
    for name in grey:
        splats, cameras, _ = scene(name)
        edited = edit_scene(splats, "make it black and white", editor=editor).splats
        for size in (512, 1080):
            before, after = (render_views(version, cameras, size=size).over(0) for version in (splats, edited))
            share = float((after.amax(1) - after.amin(1) <= 16 / 255).float().mean())
            print(f"| {name} | {size} | {luminance_ssim(after, before):.3f} | {share:.2%} |", flush=True)

    print("\n| Scene | Frame | Taken for | Up is off by | Red pixels |\n|---|---|---|---|---|")
    for seed, name in enumerate(red):
        splats, cameras, up = scene(name)
        move = Move(100 + seed)
        frames = {
            "own": (splats, cameras, up),
            "random": (move.splats(splats), move.cameras(cameras), move.matrix @ up),
        }
        for frame, (splats, cameras, up) in frames.items():
            edit = edit_scene(splats, "make it red", editor=editor)
            off, share = degrees_between(edit.facts["up"], up), red_share(edit.splats, cameras.resized(256))
            print(f"| {name} | {frame} | {edit.facts['scene_kind']} | {off:.0f}° | {share:.2%} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
